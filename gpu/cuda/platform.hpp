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

constexpr unsigned kAllLanes = 0xffffffffU;

MASKOPT_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
/// Read anew at each call, so that what follows from it need not be kept in registers meanwhile.
MASKOPT_DEVICE int block_index() {
  int index = 0;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(index));
  return index;
}
MASKOPT_DEVICE void block_barrier() { __syncthreads(); }

/// Lets the next kernel start, if it overlaps, and waits for the end of the last.
MASKOPT_DEVICE void await_last_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;\n griddepcontrol.wait;" ::: "memory");
#endif
}

template <class T>
MASKOPT_DEVICE T& shared_memory() {
  __shared__ T storage;
  return storage;
}

/// Swaps `values` with lane ^ distance. All 32 lanes must make the same call.
template <int kCount>
MASKOPT_DEVICE void exchange(float (&values)[kCount], int distance) {
  MASKOPT_UNROLL
  for (float& value : values) value = __shfl_xor_sync(kAllLanes, value, distance);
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
/// For memory that an overlapping kernel may have written.
MASKOPT_DEVICE Packet load_fresh_packet(const void* from) {
  const uint4 words = __ldcg(static_cast<const uint4*>(from));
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

/// 64 elements of 16 bits, which eight neighbouring lanes hold. All 32 lanes must make each call.
///
/// A tensor core takes each quad of lanes for a row of one matrix and a column of the other. The
/// first matrix has eight more rows, which get the neighbouring quads' packets. So the two halves
/// of a dot product both come out in one lane: the first of the first eight, the second of the
/// next, and so on.
template <Type kType>
class TensorCoreRow {
 public:
  MASKOPT_DEVICE explicit TensorCoreRow(const Packet& own) : own_(own) {
    for (int i = 0; i < 4; ++i) beside_.words[i] = __shfl_xor_sync(kAllLanes, own.words[i], 4);
  }

  /// In all eight lanes.
  [[nodiscard]] MASKOPT_DEVICE float dot(const Packet& other) const {
    float sums[4] = {};
#define MASKOPT_MULTIPLY(type)                                                        \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(own_.words[i]), "r"(beside_.words[i]), "r"(own_.words[i + 1]),   \
                 "r"(beside_.words[i + 1]), "r"(other.words[i]), "r"(other.words[i + 1]))
    for (int i = 0; i < 4; i += 2) {
      if constexpr (kType == Type::float16) {
        MASKOPT_MULTIPLY("f16");
      } else {
        MASKOPT_MULTIPLY("bf16");
      }
    }
#undef MASKOPT_MULTIPLY
    return __shfl_sync(kAllLanes, sums[0] + sums[3], static_cast<int>(threadIdx.x / 8 % 4), 8);
  }

 private:
  Packet own_;
  Packet beside_;
};

/// __expf without the three instructions that keep results below 2⁻¹²⁶.
MASKOPT_DEVICE float fast_exp(float value) {
  constexpr float kLog2OfE = 1.442695041F;
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(value * kLog2OfE));
  return power;
}
/// A product that is rounded, and never fused with a later addition.
MASKOPT_DEVICE float rounded_product(float a, float b) { return __fmul_rn(a, b); }

template <class Arguments>
void start_kernel(void (*kernel)(Arguments), const Grid& grid, Arguments arguments) {
  start_cuda_kernel(reinterpret_cast<const void*>(kernel), grid, &arguments);
}

}  // namespace maskopt::gpu
