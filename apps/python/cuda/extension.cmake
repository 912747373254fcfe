# The extension through which maskopt.torch reaches the GPU module, if that is built.
function(maskopt_cuda_extension target kernels package)
  nanobind_add_module(${target} NB_SUPPRESS_WARNINGS
                      ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cuda_module.cpp)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _cuda LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(${target} PRIVATE ${kernels})
  maskopt_warnings(${target})
  maskopt_carry_runtime(${target} LINKER:--exclude-libs,ALL)
  install(TARGETS ${target} LIBRARY DESTINATION ${package} COMPONENT python EXCLUDE_FROM_ALL
          OPTIONAL)
endfunction()

if(MASKOPT_GPU)
  maskopt_cuda_extension(maskopt_python_cuda maskopt::gpu maskopt)
endif()
# The same on the emulator, where the tests hand it CPU tensors.
if(MASKOPT_TESTS)
  maskopt_cuda_extension(maskopt_python_emulated "maskopt_gpu_emulated;maskopt_gpu_host"
                         maskopt_emulated)
endif()
