# The GPU module. It is a project of its own too, which needs only the CUDA toolkit. A machine's
# driver fixes its toolkit, and that its compiler, so the module asks for older tools than the rest.
cmake_minimum_required(VERSION 3.28...4.4)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(maskopt_gpu LANGUAGES CXX)
  set(MASKOPT_GPU ON CACHE BOOL "Build the kernels with nvcc. The emulator does not need it.")
  include(../.cmake/settings.cmake)
  enable_testing()
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CUDA_STANDARD 20)

file(GLOB host_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/*.cu)

if(MASKOPT_GPU)
  # Later cards compile the PTX of the last when they load it.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  # Left alone, nvcc takes the first g++ on the PATH, and two standard libraries meet at the link.
  if(NOT DEFINED CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
endif()

# What runs on the host is the same with a device and with the emulator.
add_library(maskopt_gpu_host OBJECT ${host_sources})
target_include_directories(maskopt_gpu_host PUBLIC include src)
maskopt_warnings(maskopt_gpu_host)

if(MASKOPT_GPU)
  add_library(maskopt_gpu STATIC ${kernel_sources} cuda/cuda_calls.cpp
              $<TARGET_OBJECTS:maskopt_gpu_host>)
  add_library(maskopt::gpu ALIAS maskopt_gpu)
  set_target_properties(maskopt_gpu PROPERTIES EXPORT_NAME gpu)
  target_compile_features(maskopt_gpu PUBLIC cxx_std_17)
  target_include_directories(maskopt_gpu
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE src cuda)
  target_link_libraries(maskopt_gpu PUBLIC CUDA::cudart_static)
  maskopt_warnings(maskopt_gpu)
endif()

# A package of its own, so that users of the other libraries never need the toolkit.
if(MASKOPT_GPU AND MASKOPT_INSTALL)
  set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/maskopt_gpu)
  configure_file(maskopt_gpuConfig.cmake.in maskopt_gpuConfig.cmake @ONLY)
  install(TARGETS maskopt_gpu EXPORT maskopt_gpu COMPONENT development)
  install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
  install(EXPORT maskopt_gpu NAMESPACE maskopt:: FILE maskopt_gpuTargets.cmake
          DESTINATION ${destination} COMPONENT development)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/maskopt_gpuConfig.cmake
          DESTINATION ${destination} COMPONENT development)
endif()

if(MASKOPT_TESTS)
  add_subdirectory(emulator)
  add_subdirectory(support)
  add_subdirectory(tests)
  if(MASKOPT_GPU)
    add_subdirectory(bench)
  endif()
endif()
