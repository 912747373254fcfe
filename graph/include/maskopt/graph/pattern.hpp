#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace maskopt {

/// The number of a row or a column.
using Index = std::int32_t;
/// A position in, or the length of, a list of pairs.
using Offset = std::int64_t;

/// Borrowed compressed rows: row i holds columns[row_start[i]] up to columns[row_start[i + 1]].
struct PatternView {
  Index rows = 0;
  Index cols = 0;
  std::span<const Offset> row_start;
  std::span<const Index> columns;

  [[nodiscard]] std::span<const Index> row(Index i) const {
    return columns.subspan(row_start[i], row_start[i + 1] - row_start[i]);
  }
  [[nodiscard]] PatternView first_rows(Index count) const {
    return {count, cols, row_start.first(Offset{count} + 1), columns.first(row_start[count])};
  }
};

/// A set of (row, column) pairs as compressed rows: a mask, or a bipartite graph.
struct Pattern {
  Index rows = 0;
  Index cols = 0;
  std::vector<Offset> row_start{0};
  std::vector<Index> columns;

  [[nodiscard]] PatternView view() const { return {rows, cols, row_start, columns}; }
  [[nodiscard]] std::span<const Index> row(Index i) const { return view().row(i); }
  [[nodiscard]] Offset edges() const { return static_cast<Offset>(columns.size()); }
};

/// The numbers from `begin` up to `end`.
std::vector<Index> indices(Index begin, Index end);

/// How many pairs each column holds.
std::vector<Index> column_counts(const PatternView& pattern);

/// Throws std::invalid_argument, which mentions `name`, unless every offset and column is in range.
void check_pattern(const PatternView& pattern, const char* name);

}  // namespace maskopt
