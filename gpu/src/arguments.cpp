#include "arguments.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace maskopt::gpu {
namespace {

constexpr Offset kLargestIndex = std::numeric_limits<Index>::max();
// Parts of the caller's memory start on cache lines of their own.
constexpr std::size_t kCacheLine = 128;

bool is_aligned(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

void check_pointer(const void* data, std::size_t alignment, const std::string& name) {
  if (data == nullptr) refuse(name + " is null");
  if (!is_aligned(data, alignment)) {
    refuse(name + " is not aligned to " + std::to_string(alignment) + " bytes");
  }
}

std::string to_string(const Shape& shape) {
  return '[' + std::to_string(shape.batch) + ", " + std::to_string(shape.heads) + ", " +
         std::to_string(shape.rows) + ", " + std::to_string(shape.width) + "]";
}

bool is_empty(const Shape& shape) {
  return shape.batch == 0 || shape.heads == 0 || shape.rows == 0 || shape.width == 0;
}

/// Whether each axis steps over all that the axes with shorter strides cover.
bool axes_nest(const Shape& shape, const Strides& strides) {
  std::array<std::pair<Offset, Index>, 3> axes{
      {{strides.batch, shape.batch}, {strides.head, shape.heads}, {strides.row, shape.rows}}};
  std::ranges::sort(axes);
  Offset covered = shape.width;
  for (const auto& [stride, count] : axes) {
    if (count > 1 && stride < covered) return false;
    covered += stride * (count - 1);
  }
  return true;
}

}  // namespace

void refuse(const std::string& fault) { throw std::invalid_argument(fault); }

Index checked_product(Offset a, Offset b) {
  if (a < 0 || b < 0) refuse("a size is negative");
  if (a != 0 && b > kLargestIndex / a) refuse("the tensors are too large for one call");
  return static_cast<Index>(a * b);
}

void check_floats(const float* data, Offset count, const char* name) {
  if (count > 0) check_pointer(data, sizeof(float), name);
}

Operands::Operands(Type type) : type_(type) {
  if (type != Type::float32 && type != Type::float16 && type != Type::bfloat16) {
    refuse("the element type is unknown");
  }
}

Rows Operands::input(const ConstTensor& tensor, const Shape& shape, const char* name) {
  const auto [batch, heads, rows, width] = tensor.shape;
  const std::string subject = name;
  if (batch < 0 || heads < 0 || rows < 0 || width < 0) refuse(subject + " has a negative size");
  if (batch != shape.batch || heads != shape.heads || rows != shape.rows || width != shape.width) {
    refuse(subject + " has the shape " + to_string(tensor.shape) + ", not " + to_string(shape));
  }
  if (tensor.type != type_) refuse(subject + " differs in type from the other tensors");
  if (is_empty(shape)) return {};

  const int size = size_of(type_);
  check_pointer(tensor.data, size, subject);
  const auto bytes = [&](Offset stride, Index count, Offset limit) -> Offset {
    // The stride of an axis of length 1 is never used, and frameworks leave anything there.
    if (count == 1) return 0;
    if (stride < 0 || stride > limit / size) refuse(subject + " has a stride out of range");
    return stride * size;
  };
  const Offset far = std::numeric_limits<Offset>::max() / 4;
  const Rows view{static_cast<char*>(const_cast<void*>(tensor.data)),
                  bytes(tensor.strides.batch, batch, far / batch),
                  bytes(tensor.strides.head, heads, far / heads),
                  static_cast<std::uint32_t>(bytes(tensor.strides.row, rows, kLargestIndex)),
                  width};
  const Offset steps = view.batch_bytes | view.head_bytes | view.row_bytes | (Offset{width} * size);
  aligned_ = aligned_ && is_aligned(view.data, sizeof(Packet)) && steps % sizeof(Packet) == 0;
  return view;
}

Rows Operands::output(const Tensor& tensor, const Shape& shape, const char* name) {
  const Rows view = input(tensor, shape, name);
  if (!is_empty(shape) && !axes_nest(shape, tensor.strides)) {
    refuse(name + std::string(" has rows that overlap"));
  }
  return view;
}

Arena::Arena(Memory memory, std::size_t needed, const char* name)
    : data_(static_cast<char*>(memory.data)) {
  if (memory.bytes < needed) {
    refuse(name + (" has " + std::to_string(memory.bytes)) + " bytes, but needs " +
           std::to_string(needed));
  }
  if (needed > 0) check_pointer(data_, sizeof(Packet), name);
}

void* Arena::take_bytes(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const std::size_t start = (used_ + kCacheLine - 1) / kCacheLine * kCacheLine;
  used_ = start + bytes;
  return data_ == nullptr ? nullptr : data_ + start;
}

}  // namespace maskopt::gpu
