#include "cuda_calls.hpp"

namespace maskopt::gpu {
namespace {

constexpr int kAmpere = 8;

}  // namespace

void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  // Reported here, it must not be reported again by the caller's next check.
  static_cast<void>(cudaGetLastError());
  const bool absent = status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver ||
                      status == cudaErrorStubLibrary;
  const std::string what = absent ? "no CUDA device is available" : action + std::string(" failed");
  throw Error(status, what + ": " + cudaGetErrorString(status));
}

std::string device_name() {
  int device = 0;
  check_cuda(cudaGetDevice(&device), "finding the device");
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, device), "finding the device");
  std::string name = properties.name;
  if (properties.major < kAmpere) {
    throw Error(cudaErrorNoKernelImageForDevice,
                "no CUDA device is available: " + name + " is older than Ampere");
  }
  return name;
}

void copy_to_device(void* to, const void* from, std::size_t bytes, Stream stream) {
  check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream),
             "copying to the device");
  // CUDA says only that a copy from pageable memory might be done by the time that it returns.
  check_cuda(cudaStreamSynchronize(stream), "copying to the device");
}

void start_cuda_kernel(const void* kernel, const Grid& grid, void* arguments) {
  check_cuda(
      cudaLaunchKernel(kernel, dim3(grid.blocks), dim3(grid.threads), &arguments, 0, grid.stream),
      grid.name);
}

}  // namespace maskopt::gpu
