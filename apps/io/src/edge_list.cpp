#include "sparse.hpp"

namespace maskopt::io {
namespace {

struct Positions {
  std::size_t row = 0;
  std::size_t column = 1;
  [[nodiscard]] std::size_t value() const { return 3 - row - column; }
};

bool is_column_name(std::string_view name) {
  return is_one_of(name, {"column", "columns", "col", "cols", "key", "j"});
}

std::optional<Positions> named_positions(const Table& table) {
  const auto find = [&](const auto& matches) -> std::size_t {
    return std::ranges::find_if(table.names, matches) - table.names.begin();
  };
  const Positions positions{find(is_row_name), find(is_column_name)};
  if (std::max(positions.row, positions.column) >= table.names.size()) return std::nullopt;
  return positions;
}

/// One more than the largest row and the largest column, which must be below `cols`.
std::pair<Index, Index> extents(const Rows& edges, Positions at, Index cols) {
  const auto checked = [&](std::size_t i, std::size_t position, const char* name, Index limit) {
    const double index = edges.row(i)[position];
    if (!is_index(index, limit)) {
      refuse("line {}: the {} is {}, but must be a whole number from 0 to {}{}", edges.line(i),
             name, index, limit - 1,
             index == limit ? "; if the file counts from 1, subtract 1" : "");
    }
    return static_cast<Index>(index);
  };
  Index last_row = -1;
  Index last_column = -1;
  for (std::size_t i = 0; i < edges.count; ++i) {
    last_row = std::max(last_row, checked(i, at.row, "row", kMaxIndex));
    last_column = std::max(last_column, checked(i, at.column, "column", cols));
  }
  return {last_row + 1, last_column + 1};
}

}  // namespace

bool is_row_name(std::string_view name) { return is_one_of(name, {"row", "rows", "query", "i"}); }

bool names_edge_columns(const Table& table) { return named_positions(table).has_value(); }

SparseMatrix from_edge_list(const Table& table, Index item_rows, std::optional<Index> cols) {
  const Rows& edges = table.rows;
  const Positions at = named_positions(table).value_or(Positions{});
  const auto [used_rows, used_cols] = extents(edges, at, cols.value_or(kMaxIndex));
  const Offset items = item_rows == 0 ? 0 : (std::max(used_rows, 1) - 1) / item_rows + 1;
  const Offset rows = std::max<Offset>(items * item_rows, used_rows);
  const Index side = cols.value_or(used_cols);
  check_sides(static_cast<double>(rows), side);
  const auto compress_with = [&]<class ValueOf>(const ValueOf& value_of) {
    return compress<decltype(value_of(0))>(static_cast<Index>(rows), side, [&](const auto& emit) {
      for (std::size_t i = 0; i < edges.count; ++i) {
        const std::span<const double> edge = edges.row(i);
        emit(static_cast<Index>(edge[at.row]), static_cast<Index>(edge[at.column]), value_of(i));
      }
    });
  };
  if (edges.columns == 2) return compress_with([](std::size_t /*i*/) { return std::uint8_t{1}; });
  return compress_with([&](std::size_t i) { return edges.row(i)[at.value()]; });
}

}  // namespace maskopt::io
