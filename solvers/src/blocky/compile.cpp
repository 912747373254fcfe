#include <algorithm>
#include <array>
#include <utility>

#include "blocky/schedules.hpp"

namespace maskopt::blocky {
namespace {

// What storing a sum that is no output costs, in row reads.
constexpr double kCostOfSum = 1;
// Shared sums are harder to divide among threads, so they must beat CSR by a margin.
constexpr double kShareOfCsr = 0.95;
// Merging pairs takes some tens of passes over all pairs within a step.
constexpr double kMostPairs = 3e8;
// In a sparser mask a table's columns seldom meet in a row.
constexpr double kLeastTableDensity = 0.04;
// Reads for each row and column at which interval sums leave merging little to find.
constexpr double kNearlyLinear = 4;
// More merged sums than this outgrow the cache, which tables never do, and cost more to read.
constexpr double kCachedSums = 16384;
constexpr double kCostOfMiss = 1.5;
// Undoing pairs with more readers than this finds no more.
constexpr Index kLoosestPair = 6;
// Polishing ends with a round that saves less than this share.
constexpr double kLeastSaving = 0.005;
// Merging alternates between the two sides of the mask. Later rounds find next to nothing.
constexpr int kMergingRounds = 2;
// Plain rows in which the first pass saves less than this share leave the others no more to find.
constexpr double kLeastFirstSaving = 0.02;

double cost(const Schedule& schedule) {
  const auto sums = std::ranges::count(schedule.targets, Schedule::kNoRow);
  return static_cast<double>(schedule.reads()) + kCostOfSum * static_cast<double>(sums);
}

Schedule row_by_row(const Runs& mask) {
  const Intervals& spans = mask.spans;
  require_memory(static_cast<double>(mask.entries()) * sizeof(Index), "the schedule");
  Schedule schedule{spans.rows, mask.segments.cols};
  schedule.inputs.reserve(mask.entries());
  for (Index i = 0; i < spans.rows; ++i) {
    for (Offset k = spans.row_start[i]; k < spans.row_start[i + 1]; ++k) {
      const std::span<const Index> run = mask.columns(spans.begins[k], spans.ends[k]);
      schedule.inputs.insert(schedule.inputs.end(), run.begin(), run.end());
    }
    schedule.end_step(i);
  }
  return schedule;
}

/// Sums equal columns once, and copies equal rows.
Schedule twin_sums(const Twins& twins, const Team& team) {
  Schedule schedule{twins.row_members.cols, twins.col_members.cols};
  for (Index j = 0; j < twins.core.cols; ++j) schedule.add_step(twins.col_members.row(j));
  for (Index i = 0; i < twins.core.rows; ++i) {
    for (const Index j : twins.core.row(i)) schedule.inputs.push_back(schedule.cols + j);
    const Index sum = schedule.end_step();
    for (const Index row : twins.row_members.row(i)) schedule.add_step({&sum, 1}, row);
  }
  return without_copies(schedule, team);
}

Schedule merged_if_affordable(const Schedule& schedule, const Team& team) {
  const std::vector<Index> uses = column_counts(schedule.view());
  double pairs = 0;
  for (Index s = 0; s < schedule.steps(); ++s) {
    const std::span<const Index> inputs = schedule.step(s);
    const auto shared = std::ranges::count_if(inputs, [&](Index input) { return uses[input] > 1; });
    pairs += static_cast<double>(shared * std::ssize(inputs));
  }
  return pairs <= kMostPairs ? merge_pairs(schedule, team) : tidied(schedule, team);
}

/// Shares sums among the rows, and then deliveries among the columns. It gives up if the first pass
/// saves less than `least_saving`.
Schedule merged_both_ways(Schedule schedule, double least_saving, const Team& team) {
  const double most = (1 - least_saving) * cost(schedule);
  for (int round = 0; round < kMergingRounds; ++round) {
    schedule = merged_if_affordable(schedule, team);
    if (round == 0 && least_saving > 0 && cost(schedule) > most) return schedule;
    schedule = reversed(merged_if_affordable(reversed(schedule, team), team), team);
  }
  return tidied(schedule, team);
}

/// Sums that save little are undone and found again, now among all the others.
Schedule polished(Schedule schedule, const Team& team) {
  for (Index uses = kLoosestPair; uses > 2; --uses) {
    const Schedule loosened = resplit(tidied(schedule, team, uses), team);
    Schedule again = resplit(merged_if_affordable(loosened, team), team);
    const double saving = 1 - cost(again) / cost(schedule);
    if (saving > 0) schedule = std::move(again);
    if (saving < kLeastSaving) break;
  }
  return schedule;
}

}  // namespace

Compiled compile(const Forms& mask, const Team& team) {
  const auto entries = static_cast<double>(mask.given.entries());
  const double rows = mask.given.spans.rows;
  const double cols = mask.given.segments.cols;
  std::optional<Compiled> best;
  double least = mask.twins ? kShareOfCsr * entries : entries;
  const auto consider = [&](Schedule schedule, ProductMethod method) {
    team.poll();
    if (cost(schedule) >= least) return;
    least = cost(schedule);
    best = {std::move(schedule), method};
  };

  for (const Runs* order : mask.interval_orders()) {
    consider(interval_sums(*order, team), ProductMethod::shared);
  }
  const double linear = kNearlyLinear * (rows + cols);
  const bool settled = best && least <= linear;
  if (best) consider(merged_both_ways(best->schedule, 0, team), ProductMethod::shared);
  if (mask.twins) {
    const auto core = static_cast<double>(mask.twins->core.edges());
    if (!settled || core <= kNearlyLinear * linear) {
      const Schedule start = twin_sums(*mask.twins, team);
      std::array<Schedule, 2> merged;
      team.run(2, [&](int side) {
        Schedule own =
            merged_both_ways(side == 0 ? start : reversed(start, team), kLeastFirstSaving, team);
        merged[side] = side == 0 ? std::move(own) : tidied(reversed(own, team), team);
      });
      for (Schedule& each : merged) consider(std::move(each), ProductMethod::shared);
    }
    if (best) consider(polished(best->schedule, team), ProductMethod::shared);
    if (least > linear && entries > kLeastTableDensity * rows * cols) {
      const Schedule csr = row_by_row(mask.given);
      if (best && best->schedule.steps() - rows > kCachedSums) least *= kCostOfMiss;
      consider(table_sums({csr.rows, csr.cols, csr.step_start, csr.inputs}, team),
               ProductMethod::dense);
    }
  }
  return best ? std::move(*best) : Compiled{row_by_row(mask.given), ProductMethod::csr};
}

}  // namespace maskopt::blocky
