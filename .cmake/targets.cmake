# What every target of the project shares: warnings, layout and installation.

function(maskopt_warnings target)
  # Options are filled by designated initialisers, which leave members out on purpose.
  set(cxx -Wall -Wextra -Wno-missing-field-initializers)
  set(cuda -Xcompiler=-Wall,-Wextra)
  if(MASKOPT_WERROR)
    list(APPEND cxx -Werror)
    list(APPEND cuda --Werror=all-warnings -Xcompiler=-Werror
         -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>"
                         "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
endfunction()

# A compiler may be newer than the system's C++ library, so what is shipped takes its own along.
function(maskopt_carry_runtime target)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ MASKOPT_STATIC_RUNTIME)
  if(MASKOPT_STATIC_RUNTIME AND NOT MASKOPT_SANITIZE)
    target_link_options(${target} PRIVATE -static-libstdc++ ${ARGN})
  endif()
endfunction()

# Lists every C++ file below ./src.
function(maskopt_sources list)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS src/*.cpp)
  set(${list} ${found} PARENT_SCOPE)
endfunction()

# Adds the static library maskopt::<name> from ./src, with its public headers in ./include.
function(maskopt_library name)
  set(target maskopt_${name})
  maskopt_sources(sources)
  add_library(${target} STATIC ${sources} ${ARGN})
  add_library(maskopt::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(${target} PUBLIC cxx_std_23)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/src)
  maskopt_warnings(${target})
  # Position-independent code would otherwise not inline a function that another file can call.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
  # Symbols cannot be renamed in the objects of link-time optimisation.
  target_compile_options(${target} PRIVATE -fno-lto)
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -DARCHIVE=$<TARGET_FILE:${target}> -DNM=${CMAKE_NM}
            -DOBJCOPY=${CMAKE_OBJCOPY} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/private_eigen.cmake)
  if(MASKOPT_INSTALL)
    install(TARGETS ${target} EXPORT maskopt COMPONENT development)
    install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
  endif()
endfunction()

# Copies the licences of the named Debian packages. Other systems keep theirs elsewhere, so release
# packages are built on Debian.
function(maskopt_install_licences component destination)
  foreach(package IN LISTS ARGN)
    install(FILES /usr/share/doc/${package}/copyright RENAME ${package}
            DESTINATION ${destination} COMPONENT ${component} OPTIONAL)
  endforeach()
endfunction()
