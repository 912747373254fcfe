// What the CUDA platform and the emulator both build on.
#pragma once

#include <cstdint>

#include "maskopt/gpu/tensor.hpp"

namespace maskopt::gpu {

constexpr int kWarp = 32;

/// The widest load or store of one thread.
struct alignas(16) Packet {
  std::uint32_t words[4];
};

struct Grid {
  const char* name;
  unsigned blocks;
  unsigned threads;
  Stream stream;
};

/// Waits for the stream, so `from` may then be freed, and any other stream may read `to`.
void copy_to_device(void* to, const void* from, std::size_t bytes, Stream stream);

}  // namespace maskopt::gpu
