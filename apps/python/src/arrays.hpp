// NumPy arrays in and out, without copies.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "maskopt/graph/pattern.hpp"

namespace maskopt::python {

namespace nb = nanobind;

/// A read-only array of any type, shape and strides.
using Array = nb::ndarray<nb::ro, nb::device::cpu>;

/// A read-only contiguous array, whose shape does not matter.
template <class T>
using List = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> to_span(const List<T>& list) {
  return {list.data(), list.size()};
}

inline PatternView to_view(Index cols, const List<Offset>& row_start, const List<Index>& columns) {
  return {static_cast<Index>(row_start.size() - 1), cols, to_span(row_start), to_span(columns)};
}

/// A one-dimensional array that takes over the vector's memory.
template <class T>
nb::ndarray<nb::numpy, T> to_numpy(std::vector<T>&& values) {
  auto held = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(
      held.get(), [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  std::vector<T>* owned = held.release();
  return {owned->data(), {owned->size()}, owner};
}

}  // namespace maskopt::python
