// Tensors for tests: doubles on the host, and their copies on the device in awkward layouts.
#pragma once

#include <span>

#include "device_memory.hpp"
#include "examples.hpp"
#include "harness.hpp"

namespace maskopt::gpu::test {

using support::Buffer;
using support::HostMask;
using support::Random;

constexpr Type kTypes[] = {Type::float32, Type::float16, Type::bfloat16};

struct Array {
  explicit Array(const Shape& shape)
      : shape(shape), values(contiguous(shape).batch * shape.batch) {}

  [[nodiscard]] Offset start(Index batch, Index head, Index row) const {
    return ((Offset{batch} * shape.heads + head) * shape.rows + row) * shape.width;
  }
  std::span<double> row(Index batch, Index head, Index row) {
    return std::span(values).subspan(start(batch, head, row), shape.width);
  }
  [[nodiscard]] std::span<const double> row(Index batch, Index head, Index row) const {
    return std::span(values).subspan(start(batch, head, row), shape.width);
  }

  Shape shape;
  std::vector<double> values;
};

/// Normal numbers that the type holds exactly.
Array random_array(const Shape& shape, Type type, Random& random, double deviation = 1);

enum class Layout {
  contiguous,
  interleaved,  ///< [batch, rows, heads, width], with a gap of 16 bytes after each row.
  shifted,      ///< Contiguous, from one element past an aligned address.
  ragged,       ///< A gap of one element after each row.
};

class DeviceArray {
 public:
  /// All NaN, as are the gaps.
  DeviceArray(const Shape& shape, Type type, Layout layout);
  DeviceArray(const Array& array, Type type, Layout layout);

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  /// Fails the test if anything was written in a gap.
  [[nodiscard]] Array read() const;

 private:
  /// The byte at which each element begins, in the order of an Array.
  [[nodiscard]] std::vector<Offset> places() const;

  Tensor tensor_;
  Offset first_;
  Buffer buffer_;
};

/// Half a unit in the last place, with room for the rounding of sums in float32.
double rounding(Type type);

/// Expects each element within `tolerance` × (its size + `floor` × the root mean square of all).
/// Where the reference is not finite, the element must not be.
void expect_close(const std::vector<double>& found, const std::vector<double>& wanted,
                  double tolerance, double floor, const std::string& what,
                  Site site = Site::current());

}  // namespace maskopt::gpu::test
