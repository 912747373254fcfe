// The method of the Four Russians. It stands in for a dense product, which would multiply a
// masked-out NaN by zero and spread it to every row.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "blocky/schedules.hpp"

namespace maskopt::blocky {
namespace {

constexpr int kWidestGroup = 7;
// The tables in use at one time hold this many sums, which stay in the second-level cache.
constexpr Index kPanelSums = 1024;
// A sum in a table takes two reads and a store, which counts as two more.
constexpr double kCostOfEntry = 4;

/// The columns to a table that cost least if the mask's entries were placed at random.
int group_width(const PatternView& mask) {
  const double density = static_cast<double>(mask.columns.size()) / mask.rows / mask.cols;
  const auto cost = [&](int width) {
    const double lookups = mask.rows * (1 - std::pow(1 - density, width));
    return (lookups + kCostOfEntry * ((1 << width) - width - 1)) / width;
  };
  int best = 1;
  for (int width = 2; width <= kWidestGroup; ++width) {
    if (cost(width) < cost(best)) best = width;
  }
  return best;
}

/// The sum of the columns first + b for each bit b of `subset`, made when it is first wanted.
Index subset_sum(Schedule& schedule, std::span<Index> table, Index first, unsigned subset) {
  const Index column = first + std::countr_zero(subset);
  if (std::has_single_bit(subset)) return column;
  if (table[subset] < 0) {
    const Index rest = subset_sum(schedule, table, first, subset & (subset - 1));
    table[subset] = schedule.add_step(std::array{column, rest});
  }
  return table[subset];
}

}  // namespace

Schedule table_sums(const PatternView& mask, const Team& team) {
  const int width = group_width(mask);
  const Index panel = (kPanelSums >> width) * width;
  Schedule schedule{mask.rows, mask.cols};
  std::vector<Offset> next(mask.row_start.begin(), mask.row_start.end());
  std::vector<Index> so_far(mask.rows, -1);
  std::vector<Index> tables;
  Pattern lookups;
  for (Index left = 0; left < mask.cols; left += panel) {
    team.poll();
    tables.assign(kPanelSums, -1);
    lookups = {};
    for (Index i = 0; i < mask.rows; ++i) {
      const auto is_before = [&](Index end) {
        return next[i] < mask.row_start[i + 1] && mask.columns[next[i]] < end;
      };
      while (is_before(left + panel)) {
        const Index group = (mask.columns[next[i]] - left) / width;
        const Index first = left + group * width;
        unsigned subset = 0;
        while (is_before(first + width)) subset |= 1U << (mask.columns[next[i]++] - first);
        const std::span<Index> table = std::span(tables).subspan(group << width);
        lookups.columns.push_back(subset_sum(schedule, table, first, subset));
      }
      end_row(lookups);
    }
    for (Index i = 0; i < mask.rows; ++i) {
      if (lookups.row(i).empty()) continue;
      if (so_far[i] >= 0) schedule.inputs.push_back(so_far[i]);
      const bool finished = next[i] == mask.row_start[i + 1];
      so_far[i] = schedule.add_step(lookups.row(i), finished ? i : Schedule::kNoRow);
    }
  }
  return without_copies(schedule, team);
}

}  // namespace maskopt::blocky
