// A row's runs begin and end where neighbouring columns differ in it, so an order of the columns
// has half as many runs as its length under the Hamming distance. This walks to the nearest column.
#include <algorithm>
#include <limits>

#include "blocky/mask.hpp"

namespace maskopt::blocky {
namespace {

// Each move scans every column, which takes about a second at this count.
constexpr Index kMostColumns = 1 << 16;
// A move costs a pass over each row that it changes. An order that helps changes a row few times.
constexpr Offset kMostChangesPerRow = 24;
// Added to the distance of a column once it is placed.
constexpr Index kPlaced = 1 << 29;

/// The core's columns in the order visited, or nothing if the walk grows too long.
std::optional<std::vector<Index>> walk(const Pattern& core, const Team& team) {
  const Pattern by_column = transposed(core.view(), team);
  // The distance to the current column, less that column's size. The walk starts at an empty one.
  std::vector<Index> distance = column_counts(core.view());
  std::vector<Index> order;
  std::vector<Index> changed;
  std::span<const Index> current;
  Offset allowance = std::min(kMostChangesPerRow * core.rows, core.edges() + core.rows);
  const auto change = [&](std::span<const Index> from, std::span<const Index> without, Index by) {
    changed.clear();
    std::ranges::set_difference(from, without, std::back_inserter(changed));
    allowance -= std::ssize(changed);
    for (const Index i : changed) {
      for (const Index column : core.row(i)) distance[column] += by;
    }
  };
  while (std::ssize(order) < core.cols) {
    team.poll();
    Index least = std::numeric_limits<Index>::max();
    for (const Index each : distance) least = std::min(least, each);
    const auto next = static_cast<Index>(std::ranges::find(distance, least) - distance.begin());
    change(current, by_column.row(next), 2);
    change(by_column.row(next), current, -2);
    if (allowance < 0) return std::nullopt;
    current = by_column.row(next);
    distance[next] += kPlaced;
    order.push_back(next);
  }
  return order;
}

}  // namespace

std::optional<Runs> reorder_columns(const Twins& twins, const Team& team) {
  const Pattern& core = twins.core;
  if (core.cols > kMostColumns) return std::nullopt;
  const std::optional<std::vector<Index>> order = walk(core, team);
  if (!order) return std::nullopt;

  Runs runs{{twins.row_members.cols, core.cols}, {0, twins.col_members.cols}};
  std::vector<Index> position(core.cols);
  for (const Index column : *order) {
    position[column] = runs.segments.rows;
    std::ranges::copy(twins.col_members.row(column), std::back_inserter(runs.segments.columns));
    end_row(runs.segments);
  }
  const Pattern class_of_row = transposed(twins.row_members.view(), team);
  Intervals& spans = runs.spans;
  // Shifted by one, so that both ends have a neighbour.
  std::vector<Index> held_by(core.cols + 2, -1);
  Pacer pace(team);
  for (Index i = 0; i < spans.rows; ++i) {
    for (const Index twin : class_of_row.row(i)) {
      pace(std::ssize(core.row(twin)));
      for (const Index column : core.row(twin)) held_by[position[column] + 1] = i;
      for (const Index column : core.row(twin)) {
        const Index at = position[column];
        if (held_by[at] != i) spans.begins.push_back(at);
        if (held_by[at + 2] != i) spans.ends.push_back(at + 1);
      }
    }
    std::sort(spans.begins.begin() + spans.row_start.back(), spans.begins.end());
    std::sort(spans.ends.begin() + spans.row_start.back(), spans.ends.end());
    spans.row_start.push_back(runs.count());
  }
  return runs;
}

}  // namespace maskopt::blocky
