#include "blocky/mask.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <utility>

#include "maskopt/linalg/random.hpp"

namespace maskopt::blocky {
namespace {

// With so few runs a row the order given is as good as any.
constexpr Offset kFewRuns = 3;
// Past this size, a mask of few runs is not expanded in the hope of a slightly better plan.
constexpr Offset kSmallMask = 1 << 20;
// A run costs two reads, so shorter ones save little.
constexpr Offset kShortestMeanRun = 3;

// Each row and column has a place in about ten lists at a time.
constexpr double kBytesPerLine = 64;
// The searches on a random mask were measured at 57 for each entry of its core. A row or
// a segment, with its own vectors, takes as much as three.
constexpr double kBytesPerEntry = 64;
constexpr Offset kEntriesPerLine = 3;

using Range = std::pair<Index, Index>;

void add_row(Intervals& mask, std::vector<Range>& ranges) {
  if (!std::ranges::is_sorted(ranges)) std::ranges::sort(ranges);
  for (const auto& [begin, end] : ranges) {
    if (std::ssize(mask.ends) > mask.row_start.back() && begin <= mask.ends.back()) {
      mask.ends.back() = std::max(mask.ends.back(), end);
    } else if (begin < end) {
      mask.begins.push_back(begin);
      mask.ends.push_back(end);
    }
  }
  mask.row_start.push_back(std::ssize(mask.ends));
  ranges.clear();
}

Runs cut_into_segments(Intervals spans) {
  std::vector<Index> segment_at(spans.cols + 1);
  for (const Index begin : spans.begins) segment_at[begin] = 1;
  for (const Index end : spans.ends) segment_at[end] = 1;
  segment_at.back() = 1;
  segment_at.front() = 0;
  Pattern segments{0, spans.cols};
  for (Index column = 0; column < spans.cols; ++column) {
    segments.columns.push_back(column);
    if (segment_at[column + 1] != 0) end_row(segments);
    segment_at[column + 1] = segments.rows;
  }
  for (Index& begin : spans.begins) begin = segment_at[begin];
  for (Index& end : spans.ends) end = segment_at[end];
  spans.cols = segments.rows;
  return {std::move(spans), std::move(segments)};
}

/// Keeps the first of equal rows and drops empty ones. Returns where each row went, or -1.
std::vector<Index> merge_equal_rows(Pattern& pattern, Pacer& pace) {
  Pattern distinct{0, pattern.cols};
  std::vector<Index> place(pattern.rows, -1);
  std::unordered_multimap<std::uint64_t, Index> seen;
  for (Index i = 0; i < pattern.rows; ++i) {
    const std::span<const Index> row = pattern.row(i);
    if (row.empty()) continue;
    pace(std::ssize(row));
    std::uint64_t hash = 0;
    for (const Index column : row) hash += linalg::scramble(column);
    for (auto [match, end] = seen.equal_range(hash); match != end; ++match) {
      if (std::ranges::equal(row, distinct.row(match->second))) place[i] = match->second;
    }
    if (place[i] >= 0) continue;
    seen.emplace(hash, place[i] = distinct.rows);
    distinct.columns.insert(distinct.columns.end(), row.begin(), row.end());
    end_row(distinct);
  }
  pattern = std::move(distinct);
  return place;
}

}  // namespace

void check_sides(Index rows, Index cols) {
  if (std::min(rows, cols) < 0 || std::max(rows, cols) > kLargestPlanSide) {
    throw std::invalid_argument("the mask is " + std::to_string(rows) + " x " +
                                std::to_string(cols) + ", but a side must be from 0 to " +
                                std::to_string(kLargestPlanSide));
  }
  require_memory(kBytesPerLine * (rows + cols), "a plan of this shape");
}

Pattern transposed(const PatternView& pattern, const Team& team) {
  Pacer pace(team);
  Pattern result{pattern.cols, pattern.rows};
  for (const Index count : column_counts(pattern)) {
    result.row_start.push_back(result.row_start.back() + count);
  }
  result.columns.resize(pattern.columns.size());
  std::vector<Offset> next = result.row_start;
  for (Index i = 0; i < pattern.rows; ++i) {
    pace(std::ssize(pattern.row(i)));
    for (const Index column : pattern.row(i)) result.columns[next[column]++] = i;
  }
  return result;
}

Pattern group_by_label(std::span<const Index> labels, Index groups) {
  Pattern members{groups, static_cast<Index>(labels.size())};
  // Counts are kept two places on, and become the offsets as the groups are filled.
  std::vector<Offset>& start = members.row_start;
  start.assign(groups + 2, 0);
  for (const Index label : labels) start[label + 2] += label >= 0 ? 1 : 0;
  std::partial_sum(start.begin(), start.end(), start.begin());
  members.columns.resize(start.back());
  for (Index at = 0; at < members.cols; ++at) {
    if (labels[at] >= 0) members.columns[start[labels[at] + 1]++] = at;
  }
  start.pop_back();
  return members;
}

Offset Runs::entries() const {
  Offset total = 0;
  for (Offset k = 0; k < count(); ++k) total += std::ssize(columns(spans.begins[k], spans.ends[k]));
  return total;
}

Runs to_runs(const PatternView& mask, const Team& team) {
  Pacer pace(team);
  check_sides(mask.rows, mask.cols);
  check_pattern(mask, "mask");
  Intervals spans{mask.rows, mask.cols};
  std::vector<Range> ranges;
  for (Index i = 0; i < mask.rows; ++i) {
    for (const Index column : mask.row(i)) {
      if (ranges.empty() || ranges.back().second != column) ranges.emplace_back(column, column);
      ++ranges.back().second;
    }
    pace(std::ssize(ranges));
    add_row(spans, ranges);
  }
  return cut_into_segments(std::move(spans));
}

Runs to_runs(const Intervals& mask, const Team& team) {
  Pacer pace(team);
  check_sides(mask.rows, mask.cols);
  check_pattern({mask.rows, mask.cols + 1, mask.row_start, mask.begins}, "the intervals' begins");
  check_pattern({mask.rows, mask.cols + 1, mask.row_start, mask.ends}, "the intervals' ends");
  Intervals spans{mask.rows, mask.cols};
  std::vector<Range> ranges;
  for (Index i = 0; i < mask.rows; ++i) {
    for (Offset k = mask.row_start[i]; k < mask.row_start[i + 1]; ++k) {
      if (mask.begins[k] > mask.ends[k]) {
        throw std::invalid_argument("an interval of row " + std::to_string(i) +
                                    " ends before it begins");
      }
      ranges.emplace_back(mask.begins[k], mask.ends[k]);
    }
    pace(std::ssize(ranges));
    add_row(spans, ranges);
  }
  return cut_into_segments(std::move(spans));
}

Twins merge_twins(const Runs& mask, const Team& team) {
  const Intervals& spans = mask.spans;
  Offset size = 0;
  for (Offset k = 0; k < mask.count(); ++k) size += spans.ends[k] - spans.begins[k];
  const Offset lines = Offset{spans.rows} + spans.cols;
  require_memory(kBytesPerEntry * static_cast<double>(size + kEntriesPerLine * lines),
                 "the search for a plan");
  Pacer pace(team);
  Pattern core{0, spans.cols};
  core.columns.reserve(size);
  for (Index i = 0; i < spans.rows; ++i) {
    for (Offset k = spans.row_start[i]; k < spans.row_start[i + 1]; ++k) {
      for (Index at = spans.begins[k]; at < spans.ends[k]; ++at) core.columns.push_back(at);
    }
    pace(core.edges() - core.row_start.back());
    end_row(core);
  }
  const std::vector<Index> row_class = merge_equal_rows(core, pace);
  core = transposed(core.view(), team);
  const std::vector<Index> segment_class = merge_equal_rows(core, pace);
  core = transposed(core.view(), team);
  std::vector<Index> col_class(mask.segments.cols);
  for (Index segment = 0; segment < spans.cols; ++segment) {
    for (const Index j : mask.segments.row(segment)) col_class[j] = segment_class[segment];
  }
  Twins twins{{}, group_by_label(row_class, core.rows), group_by_label(col_class, core.cols)};
  twins.core = std::move(core);
  return twins;
}

Forms::Forms(Runs mask, const Team& team) : given(std::move(mask)) {
  const Offset entries = given.entries();
  const bool few_runs = given.count() <= kFewRuns * given.spans.rows;
  const bool short_runs = entries < kShortestMeanRun * given.count();
  if (!short_runs && entries > (few_runs ? kSmallMask : kMostEntries)) return;
  twins = merge_twins(given, team);
  if (given.count() > given.spans.rows) reordered = reorder_columns(*twins, team);
  if (reordered && reordered->count() >= given.count()) reordered.reset();
}

std::vector<const Runs*> Forms::interval_orders() const {
  std::vector<const Runs*> orders;
  if (reordered) orders.push_back(&*reordered);
  const bool outdone = reordered && 2 * reordered->count() < given.count();
  const bool long_runs = given.entries() >= kShortestMeanRun * given.count();
  if (!outdone && (long_runs || given.count() <= kFewRuns * given.spans.rows)) {
    orders.push_back(&given);
  }
  return orders;
}

}  // namespace maskopt::blocky
