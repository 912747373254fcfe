#include "array.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "elements.hpp"

namespace maskopt::gpu::test {
namespace {

Strides strides_of(const Shape& shape, Type type, Layout layout) {
  if (layout == Layout::interleaved) {
    const Offset head = shape.width + static_cast<int>(sizeof(Packet)) / size_of(type);
    return {head * shape.heads * shape.rows, head, head * shape.heads};
  }
  return contiguous(
      {shape.batch, shape.heads, shape.rows, shape.width + (layout == Layout::ragged)});
}

}  // namespace

Array random_array(const Shape& shape, Type type, Random& random, double deviation) {
  Array array(shape);
  std::normal_distribution<double> normal(0, deviation);
  for (double& value : array.values) {
    char element[sizeof(float)];
    support::write_element(type, static_cast<float>(normal(random)), element);
    value = support::read_element(type, element);
  }
  return array;
}

DeviceArray::DeviceArray(const Shape& shape, Type type, Layout layout)
    : DeviceArray(Array(shape), type, layout) {
  buffer_.poison();
}

DeviceArray::DeviceArray(const Array& array, Type type, Layout layout)
    : tensor_{nullptr, type, array.shape, strides_of(array.shape, type, layout)},
      first_(layout == Layout::shifted ? size_of(type) : 0) {
  const std::vector<Offset> place = places();
  if (place.empty()) return;
  std::vector<char> bytes(place.back() + size_of(type), static_cast<char>(Buffer::kPoison));
  for (std::size_t e = 0; e < place.size(); ++e) {
    support::write_element(type, static_cast<float>(array.values[e]), &bytes[place[e]]);
  }
  buffer_ = Buffer(bytes);
  tensor_.data = buffer_.as<char>() + first_;
}

std::vector<Offset> DeviceArray::places() const {
  const auto& [data, type, shape, strides] = tensor_;
  std::vector<Offset> place;
  for (Index b = 0; b < shape.batch; ++b) {
    for (Index h = 0; h < shape.heads; ++h) {
      for (Index i = 0; i < shape.rows; ++i) {
        const Offset row = b * strides.batch + h * strides.head + i * strides.row;
        for (Index k = 0; k < shape.width; ++k) place.push_back(first_ + (row + k) * size_of(type));
      }
    }
  }
  return place;
}

Array DeviceArray::read() const {
  constexpr auto kPoison = static_cast<char>(Buffer::kPoison);
  std::vector<char> bytes = buffer_.read<char>();
  Array array(tensor_.shape);
  const std::vector<Offset> place = places();
  for (std::size_t e = 0; e < place.size(); ++e) {
    array.values[e] = support::read_element(tensor_.type, &bytes[place[e]]);
    std::fill_n(&bytes[place[e]], size_of(tensor_.type), kPoison);
  }
  expect(std::ranges::count(bytes, kPoison) == std::ssize(bytes), "a gap between rows was written");
  return array;
}

double rounding(Type type) {
  if (type == Type::float32) return 2e-5;
  return type == Type::float16 ? 0x1.1p-11 : 0x1.1p-8;
}

void expect_close(const std::vector<double>& found, const std::vector<double>& wanted,
                  double tolerance, double floor, const std::string& what, Site site) {
  expect(found.size() == wanted.size(), what + " has the wrong size", site);
  double squares = 0;
  for (const double value : wanted) squares += std::isfinite(value) ? value * value : 0;
  const double typical = std::sqrt(squares / std::max(1.0, static_cast<double>(wanted.size())));
  for (std::size_t e = 0; e < wanted.size(); ++e) {
    const double allowed = tolerance * (std::abs(wanted[e]) + floor * typical);
    if (std::isfinite(wanted[e]) ? std::abs(found[e] - wanted[e]) <= allowed
                                 : !std::isfinite(found[e])) {
      continue;
    }
    std::ostringstream fault;
    fault << what << ": element " << e << " is " << found[e] << ", not " << wanted[e] << " ± "
          << allowed;
    expect(false, fault.str(), site);
  }
}

}  // namespace maskopt::gpu::test
