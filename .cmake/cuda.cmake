if(PROJECT_IS_TOP_LEVEL)
  set(default AUTO)
else()
  set(default OFF)
endif()
set(MASKOPT_GPU ${default} CACHE STRING "Build the CUDA module: ON, OFF, or AUTO if a toolkit works")

# Turns MASKOPT_GPU=AUTO into ON or OFF.
#
# A CUDA compiler that fails is fatal to the project that enables it. So the module is first
# configured alone, once for each build folder, and is left out if that does not succeed.
function(maskopt_resolve_gpu)
  if(NOT MASKOPT_GPU STREQUAL AUTO)
    return()
  endif()
  if(NOT DEFINED MASKOPT_CUDA_WORKS)
    set(probe ${PROJECT_BINARY_DIR}/cuda-probe)
    set(settings "")
    foreach(name IN ITEMS CMAKE_MAKE_PROGRAM CMAKE_TOOLCHAIN_FILE CMAKE_CXX_COMPILER CMAKE_CUDA_FLAGS
                 CMAKE_CUDA_COMPILER CMAKE_CUDA_HOST_COMPILER CMAKE_CUDA_ARCHITECTURES
                 CUDAToolkit_ROOT)
      if(${name})
        string(APPEND settings "set(${name} [[${${name}}]] CACHE STRING \"\")\n")
      endif()
    endforeach()
    file(REMOVE_RECURSE ${probe})
    file(WRITE ${probe}/settings.cmake "${settings}")
    execute_process(COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/gpu -B ${probe}
                            -G ${CMAKE_GENERATOR} -C ${probe}/settings.cmake
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    string(COMPARE EQUAL "${status}" 0 works)
    set(MASKOPT_CUDA_WORKS ${works} CACHE INTERNAL "Whether the GPU module can be configured")
  endif()
  if(NOT MASKOPT_CUDA_WORKS)
    message(STATUS "No CUDA toolkit works with this compiler, so no GPU module. MASKOPT_GPU=ON shows why.")
  endif()
  set(MASKOPT_GPU ${MASKOPT_CUDA_WORKS} PARENT_SCOPE)
endfunction()
