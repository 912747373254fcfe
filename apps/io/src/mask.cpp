// Masks, and other matrices of which text may be either a table or an edge list.
#include <fmt/format.h>

#include <cstring>

#include "bytes.hpp"
#include "maskopt/graph/memory.hpp"
#include "matrix.hpp"
#include "sparse.hpp"

namespace maskopt::io {
namespace {

[[noreturn]] void refuse_mask_value(const Shape& position, double value) {
  refuse(
      "entry ({}) is {}, but a mask holds only 0 and 1; threshold it first, as in `mask = "
      "values > 0`",
      fmt::join(position, ", "), value);
}

template <class T>
bool is_binary(T value) {
  return value == 0 || value == 1;
}

/// It never stops early, and so it vectorises.
template <class T>
bool all_binary(std::span<const T> values) {
  std::uint8_t others = 0;
  for (const T value : values) others |= is_binary(value) ? 0 : 1;
  return others == 0;
}

template <class T>
Shared<std::uint8_t> mask_bytes(const Shared<T>& values, const Shape& shape) {
  if (!all_binary<T>(values)) {
    const auto other = std::find_if_not(values.begin(), values.end(), is_binary<T>);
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

/// Whether every entry is 1 and every row ascends, as in all that this project writes.
template <class T>
bool is_plain_mask(const SparseMatrix& matrix, const Shared<T>& values) {
  std::uint8_t faults = 0;
  for (const T value : values) faults |= value == 1 ? 0 : 1;
  for (Index i = 0; i < matrix.rows && faults == 0; ++i) {
    const std::span<const Index> row = matrix.pattern().row(i);
    for (std::size_t at = 1; at < row.size(); ++at) faults |= row[at - 1] < row[at] ? 0 : 1;
  }
  return faults == 0;
}

template <class T>
SparseMatrix nonzero_pattern(const SparseMatrix& matrix, const Shared<T>& values) {
  if (is_plain_mask(matrix, values)) {
    return {matrix.rows, matrix.cols, matrix.row_start, matrix.columns};
  }
  std::vector<Offset> row_start{0};
  const Buffer<Index> columns(values.size());
  auto next = columns.begin();
  for (Index row = 0; row < matrix.rows; ++row) {
    const auto first = next;
    for (Offset at = matrix.row_start[row]; at < matrix.row_start[row + 1]; ++at) {
      if (!is_binary(values[at])) {
        refuse_mask_value({row, matrix.columns[at]}, static_cast<double>(values[at]));
      }
      if (values[at] == 1) *next++ = matrix.columns[at];
    }
    std::sort(first, next);
    next = std::unique(first, next);
    row_start.push_back(next - columns.begin());
  }
  const Shared<Index> kept = columns.share().slice(0, row_start.back());
  return {matrix.rows, matrix.cols, Shared<Offset>(std::move(row_start)), kept};
}

/// Refuses values other than 0 and 1, and gives the form that read_mask promises.
Matrix to_mask(const Matrix& matrix) {
  if (const auto* sparse = std::get_if<SparseMatrix>(&matrix)) {
    return std::visit([&](const auto& values) { return nonzero_pattern(*sparse, values); },
                      sparse->values);
  }
  const auto& dense = std::get<Array>(matrix);
  const auto to_bytes = [&](const auto& values) { return mask_bytes(values, dense.shape); };
  return Array{dense.shape, std::visit(to_bytes, dense.elements)};
}

/// Writes the positions of the ones to `found`, which has room for one more, and counts them.
std::size_t find_ones(std::span<const std::uint8_t> bytes, Index* found) {
  std::size_t count = 0;
  std::uint64_t word = 0;
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t end = std::min(at + sizeof word, bytes.size());
    if (end - at == sizeof word) {
      std::memcpy(&word, &bytes[at], sizeof word);
      if (word == 0) at = end;
    }
    for (; at < end; ++at) {
      found[count] = static_cast<Index>(at);
      count += bytes[at];
    }
  }
  return count;
}

bool could_be_edges(const Table& table) {
  return table.rows.columns == 2 || table.rows.columns == 3;
}

bool holds_indices(const Table& table) {
  return std::ranges::any_of(table.cells(), [](double cell) { return cell > 1; });
}

Matrix text_mask(Table table, Index rows, Index cols, const ReadOptions& options) {
  table.settle_list(options);
  const auto columns = static_cast<Offset>(table.rows.columns);
  // An edge list made of 0 and 1 alone has no more pairs than this.
  constexpr std::size_t kBinaryPairs = 4;
  const bool fits = columns == cols && table.rows.count % std::max(rows, 1) == 0;
  if (could_be_edges(table) && (names_edge_columns(table) || holds_indices(table) ||
                                (!fits && table.rows.count <= kBinaryPairs))) {
    return from_edge_list(table, rows, cols);
  }
  if (columns == Offset{cols} + 1 && table.numbers_its_rows()) table.drop_first_column();
  return table.array();
}

/// With no shape to go by, a table is an edge list if its header says so or, where a mask is
/// wanted, if it holds a number that no mask can.
Matrix text_of_any_shape(const Shared<char>& text, bool is_mask, const ReadOptions& options) {
  Table table = parse_table(view_of(text), options);
  if (!could_be_edges(table) || !(names_edge_columns(table) || (is_mask && holds_indices(table)))) {
    table.settle_matrix(options);
    return table.array();
  }
  table.settle_list(options);
  return from_edge_list(table);
}

}  // namespace

Matrix read_two_axes(const std::string& path, bool is_mask, const ReadOptions& options) {
  Matrix matrix = is_delimited(format_of(file_of(path)))
                      ? text_of_any_shape(read_text(path, options.stop), is_mask, options)
                      : read_any(path, options);
  if (const auto* dense = std::get_if<Array>(&matrix)) {
    const Shape& shape = dense->shape;
    if (shape.size() != 2) refuse("has {} axes, but a matrix has 2", shape.size());
    check_sides(static_cast<double>(shape[0]), static_cast<double>(shape[1]));
  }
  return matrix;
}

Matrix read_mask(const std::string& path, Index rows, Index cols, const ReadOptions& options) {
  return reading(path, [&] {
    if (!is_delimited(format_of(file_of(path)))) return to_mask(read_any(path, options));
    return to_mask(text_mask(read_table(path, options), rows, cols, options));
  });
}

Pattern read_pattern(const std::string& path, const ReadOptions& options) {
  return reading(path, [&] { return to_pattern(to_mask(read_two_axes(path, true, options))); });
}

Pattern to_pattern(const Matrix& mask) {
  if (const auto* sparse = std::get_if<SparseMatrix>(&mask)) {
    require_memory(static_cast<double>(sparse->columns.size_bytes()), "the mask");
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
  const std::size_t ones =
      count_bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, 1);
  require_memory(static_cast<double>(ones * sizeof(Index)), "the mask");
  pattern.columns.resize(ones + 1);
  for (Offset row = 0; row < rows; ++row) {
    const Offset start = pattern.row_start.back();
    const auto line = bytes.subspan(row * pattern.cols, pattern.cols);
    pattern.row_start.push_back(start + find_ones(line, &pattern.columns[start]));
  }
  pattern.columns.pop_back();
  return pattern;
}

}  // namespace maskopt::io
