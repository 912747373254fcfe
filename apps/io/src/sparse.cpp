#include "sparse.hpp"

#include <fmt/format.h>

namespace maskopt::io {
namespace {

// About what a row or column costs a reader and a solver together, even when it is empty.
constexpr double kBytesPerLine = 128;

[[noreturn]] void refuse_mask_value(const Shape& position, double value) {
  refuse(
      "entry ({}) is {}, but a mask holds only 0 and 1; threshold it first, as in `mask = "
      "values > 0`",
      fmt::join(position, ", "), value);
}

template <class T>
Shared<std::uint8_t> mask_bytes(const Shared<T>& values, const Shape& shape) {
  const auto is_other = [](T value) { return value != 0 && value != 1; };
  // Counting vectorises, which a search that may stop early does not.
  if (std::count_if(values.begin(), values.end(), is_other) > 0) {
    const auto other = std::find_if(values.begin(), values.end(), is_other);
    Shape position(shape.size());
    std::int64_t rest = other - values.begin();
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      position[axis] = rest % shape[axis];
    }
    refuse_mask_value(position, static_cast<double>(*other));
  }
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return values;
  } else {
    const Buffer<std::uint8_t> bytes(values.size());
    std::transform(values.begin(), values.end(), bytes.begin(), [](T value) { return value != 0; });
    return bytes.share();
  }
}

template <class T>
SparseMatrix nonzero_pattern(const SparseMatrix& matrix, const Shared<T>& values) {
  std::vector<Offset> row_start{0};
  std::vector<Index> columns;
  columns.reserve(values.size());
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Offset at = matrix.row_start[row]; at < matrix.row_start[row + 1]; ++at) {
      if (values[at] == 0) continue;
      if (values[at] != 1) {
        refuse_mask_value({row, matrix.columns[at]}, static_cast<double>(values[at]));
      }
      columns.push_back(matrix.columns[at]);
    }
    const auto first = columns.begin() + row_start.back();
    if (!std::is_sorted(first, columns.end())) std::sort(first, columns.end());
    columns.erase(std::unique(first, columns.end()), columns.end());
    row_start.push_back(static_cast<Offset>(columns.size()));
  }
  return {matrix.rows, matrix.cols, Shared<Offset>(std::move(row_start)),
          Shared<Index>(std::move(columns))};
}

}  // namespace

void check_sides(double rows, double cols) {
  if (!is_index(rows, kMaxIndex) || !is_index(cols, kMaxIndex)) {
    refuse("has the shape {} x {}, but a side must be a whole number below {}", rows, cols,
           kMaxIndex);
  }
  require_memory(kBytesPerLine * (rows + cols));
}

Matrix to_mask(const Matrix& matrix) {
  if (const auto* sparse = std::get_if<SparseMatrix>(&matrix)) {
    return std::visit([&](const auto& values) { return nonzero_pattern(*sparse, values); },
                      sparse->values);
  }
  const auto& dense = std::get<Array>(matrix);
  const auto to_bytes = [&](const auto& values) { return mask_bytes(values, dense.shape); };
  return Array{dense.shape, std::visit(to_bytes, dense.elements)};
}

Pattern to_pattern(const Matrix& mask) {
  if (const auto* sparse = std::get_if<SparseMatrix>(&mask)) {
    return {sparse->rows,
            sparse->cols,
            {sparse->row_start.begin(), sparse->row_start.end()},
            {sparse->columns.begin(), sparse->columns.end()}};
  }
  const auto& dense = std::get<Array>(mask);
  if (dense.shape.empty()) refuse("a single number is not a mask");
  const auto& bytes = std::get<Shared<std::uint8_t>>(dense.elements);
  const std::int64_t rows = element_count(std::span(dense.shape).first(dense.shape.size() - 1));
  check_sides(static_cast<double>(rows), static_cast<double>(dense.shape.back()));
  Pattern pattern{static_cast<Index>(rows), static_cast<Index>(dense.shape.back())};
  for (Offset row = 0; row < rows; ++row) {
    for (Index column = 0; column < pattern.cols; ++column) {
      if (bytes[row * pattern.cols + column] != 0) pattern.columns.push_back(column);
    }
    pattern.row_start.push_back(pattern.edges());
  }
  return pattern;
}

}  // namespace maskopt::io
