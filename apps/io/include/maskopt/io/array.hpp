// What files hold once they are read: dense arrays and sparse matrices.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/io/errors.hpp"

namespace maskopt::io {

/// Read-only elements, and whatever keeps them alive: a mapped file or an allocation.
template <class T>
class Shared : public std::span<const T> {
 public:
  Shared() = default;
  Shared(std::span<const T> elements, std::shared_ptr<const void> owner)
      : std::span<const T>(elements), owner_(std::move(owner)) {}
  explicit Shared(std::vector<T> elements) {
    const auto owned = std::make_shared<const std::vector<T>>(std::move(elements));
    *this = Shared(*owned, owned);
  }

  [[nodiscard]] const std::shared_ptr<const void>& owner() const { return owner_; }
  [[nodiscard]] Shared slice(std::size_t first, std::size_t count) const {
    return {this->subspan(first, count), owner_};
  }

 private:
  std::shared_ptr<const void> owner_;
};

/// Other element types are widened to one of these as they are read.
using Elements = std::variant<Shared<std::uint8_t>, Shared<std::int32_t>, Shared<std::int64_t>,
                              Shared<float>, Shared<double>>;
using Shape = std::vector<std::int64_t>;

/// A dense array in C order.
struct Array {
  Shape shape;
  Elements elements;
};

/// An array that keeps nothing alive, for writing.
template <class List>
Array borrow(Shape shape, const List& list) {
  return {std::move(shape), Shared<typename List::value_type>(list, nullptr)};
}

/// Compressed rows. Within a row, entries keep the file's order and may repeat.
struct SparseMatrix {
  Index rows = 0;
  Index cols = 0;
  Shared<Offset> row_start;
  Shared<Index> columns;
  Elements values;

  [[nodiscard]] PatternView pattern() const { return {rows, cols, row_start, columns}; }
};

using Matrix = std::variant<Array, SparseMatrix>;

std::int64_t element_count(std::span<const std::int64_t> shape);
std::size_t element_count(const Elements& elements);

/// Such as "12 x 1024 x 64".
std::string describe(const Shape& shape);

/// These copy only if the type differs.
Shared<double> as_doubles(const Elements& elements);
/// Throws std::invalid_argument, which mentions `name`, for a fraction or a number out of range.
template <class Integer>
Shared<Integer> as_integers(const Elements& elements, const char* name);

}  // namespace maskopt::io
