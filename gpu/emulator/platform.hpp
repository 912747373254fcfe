// What ../cuda/platform.hpp offers, on the host, so that tests can run the kernels' own code.
//
// Each thread of a block is a fiber, which runs until it has to wait for others. Whatever would
// hang or be undefined on a device ends the program: a shuffle or barrier that some threads miss or
// reach from another place, a misaligned packet, or a grid that CUDA would refuse.
#pragma once

#include <functional>
#include <span>
#include <type_traits>

#include "narrow.hpp"
#include "runtime.hpp"

/// void, if the blocks fit in the 1536 threads of the smallest multiprocessor from Ampere on.
#define MASKOPT_KERNEL(threads, blocks) std::enable_if_t<(threads) * (blocks) <= 1536>
#define MASKOPT_DEVICE inline
#define MASKOPT_UNROLL

namespace maskopt::gpu {

int thread_index();
int block_index();
void block_barrier(unsigned line = __builtin_LINE());
void exchange(std::span<float> values, int distance, unsigned line = __builtin_LINE());

/// It is all NaNs when a block starts.
void* shared_bytes(std::size_t bytes);
template <class T>
T& shared_memory() {
  return *static_cast<T*>(shared_bytes(sizeof(T)));
}

template <class T>
void keep_in_registers(T*& /*pointer*/) {}

Packet load_packet(const void* from);
void store_packet(void* to, const Packet& packet);

inline float fast_exp(float value) { return std::exp(value); }
inline float rounded_product(float a, float b) {
  const volatile float product = a * b;
  return product;
}

void run_grid(const Grid& grid, const std::function<void()>& thread);

template <class Arguments>
void start_kernel(void (*kernel)(Arguments), const Grid& grid, const Arguments& arguments) {
  static_assert(sizeof(Arguments) <= 4096, "CUDA 12.0 passes a kernel no more bytes than this");
  run_grid(grid, [&] { kernel(arguments); });
}

}  // namespace maskopt::gpu
