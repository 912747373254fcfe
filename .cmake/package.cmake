# The CMake package, the notices, and the two Debian packages that CPack makes.
include(CMakePackageConfigHelpers)

set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/maskopt)
configure_package_config_file(.cmake/maskoptConfig.cmake.in maskoptConfig.cmake
                              INSTALL_DESTINATION ${destination})
write_basic_package_version_file(maskoptConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT maskopt NAMESPACE maskopt:: FILE maskoptTargets.cmake
        DESTINATION ${destination} COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/maskoptConfig.cmake
              ${PROJECT_BINARY_DIR}/maskoptConfigVersion.cmake
        DESTINATION ${destination} COMPONENT development)

# Debian wants each package's licence in a folder of the package's name.
function(maskopt_install_notices component package)
  set(folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/${package})
  install(FILES CHANGELOG.md THIRD_PARTY_NOTICES.md DESTINATION ${folder} COMPONENT ${component})
  install(FILES LICENSE RENAME copyright DESTINATION ${folder} COMPONENT ${component})
  maskopt_install_licences(${component} ${folder}/third-party ${ARGN})
endfunction()

set(compiled_in libeigen3-dev libhwy-dev)
set(development_needs libeigen3-dev libhwy-dev)
set(CPACK_COMPONENTS_ALL development)
if(MASKOPT_APPS)
  list(APPEND compiled_in libfast-float-dev)
  list(APPEND development_needs libfmt-dev libpng-dev libzip-dev pkg-config zlib1g-dev)
  list(APPEND CPACK_COMPONENTS_ALL runtime)
  maskopt_install_notices(runtime maskopt ${compiled_in} libcli11-dev nlohmann-json3-dev)
endif()
maskopt_install_notices(development libmaskopt-dev ${compiled_in})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The maskopt authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME maskopt)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION math)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION
    "The command line for balanced masks, optimal transport and block plans.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libmaskopt-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
list(JOIN development_needs ", " CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The static C++23 libraries, headers and CMake package.")
if(PROJECT_IS_TOP_LEVEL)
  include(CPack)
endif()
