// What every call of the GPU module takes: tensors in device memory, a workspace and a stream.
//
// A call checks its arguments, queues its kernels on the stream of the current device, and
// returns. It never allocates device memory or waits for a kernel. Malformed arguments throw
// std::invalid_argument before anything is queued, and a failure of CUDA throws gpu::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

struct CUstream_st;

namespace maskopt::gpu {

using Index = std::int32_t;
using Offset = std::int64_t;
/// The same type as cudaStream_t.
using Stream = CUstream_st*;

/// Sums are taken in float32 for all three.
enum class Type { float32, float16, bfloat16 };

constexpr int size_of(Type type) { return type == Type::float32 ? 4 : 2; }

struct Shape {
  Index batch = 0;
  Index heads = 0;
  Index rows = 0;
  Index width = 0;
};

/// In elements. Those of a row lie side by side.
struct Strides {
  Offset batch = 0;
  Offset head = 0;
  Offset row = 0;
};

constexpr Strides contiguous(const Shape& shape) {
  const Offset head = Offset{shape.rows} * shape.width;
  return {head * shape.heads, head, shape.width};
}

/// A borrowed input. Loads are 16 bytes wide if, in every tensor of a call, each row starts and
/// ends on a multiple of 16 bytes. Any other layout is served an element at a time.
struct ConstTensor {
  const void* data = nullptr;
  Type type = Type::float32;
  Shape shape;
  Strides strides = contiguous(shape);
};

/// A borrowed output, which must overlap no other argument. Each stride must step over all that
/// the shorter ones cover, as after any permutation or slicing of a contiguous tensor.
struct Tensor {
  void* data = nullptr;
  Type type = Type::float32;
  Shape shape;
  Strides strides = contiguous(shape);

  operator ConstTensor() const { return {data, type, shape, strides}; }
};

/// Device memory of the caller's, aligned to 16 bytes. What it holds beforehand does not matter.
struct Memory {
  void* data = nullptr;
  std::size_t bytes = 0;
};

class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  /// The cudaError_t.
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

/// The name of the current device. Throws Error if there is none, or if it is older than Ampere.
std::string device_name();

}  // namespace maskopt::gpu
