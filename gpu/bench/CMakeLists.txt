# Each peer is a program of its own, so that one which is missing or crashes loses only its column.
add_library(maskopt_gpu_measure STATIC measure.cpp softmax.cu)
target_link_libraries(maskopt_gpu_measure PUBLIC maskopt_gpu_on_cuda)
maskopt_warnings(maskopt_gpu_measure)

function(maskopt_gpu_bench name library header)
  find_file(MASKOPT_${name}_HEADER ${header} PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
  if(TARGET ${library} AND MASKOPT_${name}_HEADER)
    add_executable(gpu_bench_${name} ${name}.cpp ${ARGN})
    target_link_libraries(gpu_bench_${name} PRIVATE maskopt_gpu_measure ${library})
    maskopt_warnings(gpu_bench_${name})
  endif()
endfunction()

maskopt_gpu_bench(maskopt maskopt::gpu cuda_runtime_api.h)
maskopt_gpu_bench(cublas CUDA::cublas cublas_v2.h)
maskopt_gpu_bench(cusparse CUDA::cusparse cusparse.h sparse_steps.cpp)
