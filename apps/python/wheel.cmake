# Makes a wheel run where Highway and OpenMP are not installed, by putting them in the package.
#
# They keep their names. PyTorch's Linux wheels hold a libgomp.so.1 too, and the loader takes one
# library of a name, so the two packages share one pool of threads whichever is imported first.
set_target_properties(maskopt_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES MODULES $<TARGET_FILE:maskopt_python>
       PRE_INCLUDE_REGEXES "^lib(hwy|gomp|omp)\\." PRE_EXCLUDE_REGEXES "."
       RESOLVED_DEPENDENCIES_VAR libraries)
  file(MAKE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/maskopt/lib")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${CMAKE_INSTALL_PREFIX}/maskopt/lib/${name}")
  endforeach()
]] COMPONENT python)

set(licences ${SKBUILD_METADATA_DIR}/licenses/third-party)
if(OpenMP_CXX_LIB_NAMES MATCHES gomp)
  set(openmp libgomp1)
else()
  string(REGEX MATCH "^[0-9]+" release ${CMAKE_CXX_COMPILER_VERSION})
  set(openmp libomp-${release}-dev)
endif()
maskopt_install_licences(python ${licences} libeigen3-dev libhwy-dev ${openmp})
install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/GPL-3
        DESTINATION ${licences} COMPONENT python OPTIONAL)

# nanobind keeps its licence in its metadata, and that of robin-map at the top of a header.
file(GLOB nanobind_licence ${NB_DIR}-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_licence} RENAME nanobind DESTINATION ${licences} COMPONENT python)
install(FILES ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h DESTINATION ${licences}
        COMPONENT python)
