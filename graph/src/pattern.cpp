#include "maskopt/graph/pattern.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>

namespace maskopt {

std::vector<Index> indices(Index begin, Index end) {
  std::vector<Index> all(end - begin);
  std::iota(all.begin(), all.end(), begin);
  return all;
}

std::vector<Index> column_counts(const PatternView& pattern) {
  std::vector<Index> counts(pattern.cols);
  for (const Index column : pattern.columns) ++counts[column];
  return counts;
}

void check_pattern(const PatternView& pattern, const char* name) {
  const auto& start = pattern.row_start;
  if (pattern.rows < 0 || pattern.cols < 0 || std::ssize(start) != Offset{pattern.rows} + 1 ||
      start.front() != 0 || start.back() != std::ssize(pattern.columns) ||
      !std::is_sorted(start.begin(), start.end())) {
    throw std::invalid_argument(std::string(name) +
                                ": row offsets must rise from 0 to the number of entries, with "
                                "one more offset than rows");
  }
  const auto outside = [&](Index column) { return column < 0 || column >= pattern.cols; };
  // One branch-free sweep settles the usual case.
  const auto last = static_cast<std::uint32_t>(pattern.cols - 1);
  std::uint32_t signs = 0;
  for (const std::uint32_t column : pattern.columns) signs |= column | (last - column);
  if (static_cast<Index>(signs) >= 0) return;
  const auto bad = std::find_if(pattern.columns.begin(), pattern.columns.end(), outside);
  const auto row = std::upper_bound(start.begin(), start.end(), bad - pattern.columns.begin());
  throw std::invalid_argument(
      std::string(name) + ": row " + std::to_string(row - start.begin() - 1) + " names column " +
      std::to_string(*bad) + ", but there are " + std::to_string(pattern.cols) + " columns");
}

}  // namespace maskopt
