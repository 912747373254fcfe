// All that the kernels ask of CUDA. ../emulator/platform.hpp offers the same on the host.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "cuda_calls.hpp"

/// `blocks` is how many must fit on a multiprocessor, which caps the registers.
#define MASKOPT_KERNEL(threads, blocks) __global__ void __launch_bounds__(threads, blocks)
#define MASKOPT_DEVICE __device__ __forceinline__
#define MASKOPT_UNROLL _Pragma("unroll")

namespace maskopt::gpu {

MASKOPT_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
/// Read anew at each call, so that what follows from it need not be kept in registers meanwhile.
MASKOPT_DEVICE int block_index() {
  int index = 0;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(index));
  return index;
}
MASKOPT_DEVICE void block_barrier() { __syncthreads(); }

template <class T>
MASKOPT_DEVICE T& shared_memory() {
  __shared__ T storage;
  return storage;
}

/// Swaps `values` with lane ^ distance. All 32 lanes must make the same call.
template <int kCount>
MASKOPT_DEVICE void exchange(float (&values)[kCount], int distance) {
  MASKOPT_UNROLL
  for (float& value : values) value = __shfl_xor_sync(0xffffffffU, value, distance);
}

/// For a pointer to global memory, which the compiler would otherwise derive anew at each use.
template <class T>
MASKOPT_DEVICE void keep_in_registers(T*& pointer) {
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
}

/// For memory that the running kernel does not write.
MASKOPT_DEVICE Packet load_packet(const void* from) {
  const uint4 words = __ldg(static_cast<const uint4*>(from));
  return {{words.x, words.y, words.z, words.w}};
}
MASKOPT_DEVICE void store_packet(void* to, const Packet& packet) {
  *static_cast<uint4*>(to) = {packet.words[0], packet.words[1], packet.words[2], packet.words[3]};
}

MASKOPT_DEVICE float from_bits(std::uint32_t bits) { return __uint_as_float(bits); }
MASKOPT_DEVICE std::uint32_t to_bits(float value) { return __float_as_uint(value); }
MASKOPT_DEVICE float from_float16(std::uint16_t bits) {
  return __half2float(__ushort_as_half(bits));
}
MASKOPT_DEVICE std::uint32_t to_float16(float value) {
  return __half_as_ushort(__float2half_rn(value));
}
MASKOPT_DEVICE std::uint32_t to_bfloat16(float value) {
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

MASKOPT_DEVICE float fast_exp(float value) { return __expf(value); }
/// A product that is rounded, and never fused with a later addition.
MASKOPT_DEVICE float rounded_product(float a, float b) { return __fmul_rn(a, b); }

template <class Arguments>
void start_kernel(void (*kernel)(Arguments), const Grid& grid, Arguments arguments) {
  start_cuda_kernel(reinterpret_cast<const void*>(kernel), grid, &arguments);
}

}  // namespace maskopt::gpu
