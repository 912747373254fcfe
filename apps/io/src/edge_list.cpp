#include "sparse.hpp"

namespace maskopt::io {
namespace {

struct Positions {
  std::size_t row = 0;
  std::size_t column = 1;
  [[nodiscard]] std::size_t value() const { return 3 - row - column; }
};

std::optional<Positions> named_positions(const Table& table) {
  const auto find = [&](std::initializer_list<std::string_view> wanted) -> std::size_t {
    const auto matches = [&](const std::string& name) { return is_one_of(name, wanted); };
    return std::find_if(table.names.begin(), table.names.end(), matches) - table.names.begin();
  };
  const Positions positions{find({"row", "rows", "query", "i"}),
                            find({"column", "columns", "col", "cols", "key", "j"})};
  if (std::max(positions.row, positions.column) >= table.names.size()) return std::nullopt;
  return positions;
}

/// One more than the largest index in a column of the table, where all must be below `limit`.
Index extent(const Rows& edges, std::size_t position, const char* name, Index limit) {
  double largest = -1;
  for (std::size_t i = 0; i < edges.count; ++i) {
    const double index = edges.row(i)[position];
    if (!is_index(index, limit)) {
      refuse("line {}: the {} is {}, but must be a whole number from 0 to {}", edges.line(i), name,
             index, limit - 1);
    }
    largest = std::max(largest, index);
  }
  return static_cast<Index>(largest + 1);
}

SparseMatrix compress_edges(const Rows& edges, Positions at, double rows, double cols) {
  check_sides(rows, cols);
  return compress<double>(
      static_cast<Index>(rows), static_cast<Index>(cols), [&](const auto& emit) {
        for (std::size_t i = 0; i < edges.count; ++i) {
          const std::span<const double> edge = edges.row(i);
          emit(static_cast<Index>(edge[at.row]), static_cast<Index>(edge[at.column]),
               edge.size() > 2 ? edge[at.value()] : 1);
        }
      });
}

}  // namespace

bool names_edge_columns(const Table& table) { return named_positions(table).has_value(); }

SparseMatrix from_edge_list(Table table) {
  if (table.rows.columns == 4 && table.numbers_its_rows()) table.drop_first_column();
  const Rows& edges = table.rows;
  if (edges.columns != 3) {
    refuse("has {} columns of numbers, but an edge list has 3: row, column and value{}",
           edges.columns, table.had_labels ? "; rows and columns are numbers from 0" : "");
  }
  const Positions at = named_positions(table).value_or(Positions{});
  const Index rows = extent(edges, at.row, "row", kMaxIndex);
  return compress_edges(edges, at, rows, extent(edges, at.column, "column", kMaxIndex));
}

SparseMatrix mask_from_edge_list(const Table& table, Index rows, Index cols) {
  const Positions at = named_positions(table).value_or(Positions{});
  const double used_rows = extent(table.rows, at.row, "row", kMaxIndex);
  extent(table.rows, at.column, "column", cols);
  const double items = std::max(1.0, std::ceil(used_rows / std::max(rows, 1)));
  return compress_edges(table.rows, at, std::max(items * rows, used_rows), cols);
}

}  // namespace maskopt::io
