#include "transport/direct.hpp"

#include "transport/auction.hpp"
#include "transport/augment.hpp"
#include "transport/matching.hpp"
#include "transport/repeats.hpp"
#include "transport/sorted.hpp"
#include "transport/vertex.hpp"

namespace maskopt::transporting {
namespace {

using Layout = HeldRows::Layout;

// The most rows and columns together of a small problem, and of a small assignment.
constexpr Offset kSmall = 300;
constexpr Offset kSmallAssignment = 1024;
// With fewer, the problem is solved before an order is found.
constexpr Offset kWorthSorting = 80;
// Nor are fewer pairs worth a search for repeats.
constexpr Offset kWorthMerging = 1 << 15;
// Rows that allow no more pairs than this on average leave little for pricing to save.
constexpr Offset kFewPairs = 64;
// A copy of computed costs takes at most 256 MiB.
constexpr Offset kMostCopied = Offset{1} << 25;
// An auction from nothing starts at this share of the costs' scale.
constexpr double kFirstMargin = 0.05;
// The pivots get so many more pairs a row, within so many of its last margin.
constexpr Index kCandidates = 12;
constexpr double kBand = 100;
// Pivots mend a sorted plan if fewer than this share of the rows prefer another column, by more
// than rounding could make them.
constexpr double kMendable = 0.1;
constexpr double kUnnoticed = 1e-11;

Offset nodes_of(const Masses& masses) { return masses.source.size() + masses.target.size(); }

bool is_sparse(const RowCosts& costs, const Masses& masses) {
  return costs.allowed <= kFewPairs * std::max(masses.source.size(), masses.target.size());
}

Iterate by_auction(const Problem& problem, const RowCosts& costs, const Masses& masses, int level,
                   const Duals& start, double margin) {
  const HeldRows rows(costs, masses, Layout::compressed, problem.team);
  Iterate found = auction(problem, rows, level, start, margin);
  const Pricing near{kBand * found.blur, kCandidates * row_share(masses)};
  found.edges = unite(found.edges, costs.price(found.duals, near, problem.team));
  return found;
}

std::optional<Iterate> by_sorting(const Problem& problem, const RowCosts& costs,
                                  const Masses& masses, int level) {
  if (!costs.complete() || nodes_of(masses) < kWorthSorting) return std::nullopt;
  std::optional<Iterate> sorted =
      sorted_plan(HeldRows(costs, masses, Layout::as_given, problem.team), problem.team);
  if (!sorted) return std::nullopt;
  const Duals& duals = sorted->duals;
  const Edges violated = costs.price(duals, {-kUnnoticed * costs.scale(), 1, true}, problem.team);
  double gap = 0;
  violated.for_each([&](Index i, Index j, Offset e) {
    gap += masses.source[i] * (duals.f[i] + duals.g[j] - violated.cost[e]);
  });
  problem.record("sort", 0,
                 {.level = static_cast<double>(level),
                  .active_edges = static_cast<double>(sorted->edges.size()),
                  .gap = gap});
  if (static_cast<double>(violated.size()) < kMendable * violated.rows()) return sorted;
  return by_auction(problem, costs, masses, level, duals, gap / problem.total);
}

std::optional<Iterate> by_merging(const Problem& problem, const RowCosts& costs,
                                  const Masses& masses, int level) {
  if (!costs.dense() || costs.source->pairs() < kWorthMerging) return std::nullopt;
  const HeldRows rows(costs, masses, Layout::as_given, problem.team);
  const std::optional<Repeats> repeats = find_repeats(rows, problem.team);
  if (!repeats) return std::nullopt;
  problem.record("merge", 0, {.level = static_cast<double>(level)});
  const RowCosts merged(Scores(repeats->costs), false, problem.team);
  const Masses sums = repeats->copies.sum(masses);
  const Vertex vertex =
      finish(problem, merged, sums,
             by_auction(problem, merged, sums, level, {}, kFirstMargin * merged.scale()));
  return spread(vertex.plan, vertex.duals.g, repeats->copies, rows, problem.team);
}

std::optional<Iterate> paths_for(const Problem& problem, const RowCosts& costs,
                                 const Masses& masses) {
  if (!can_hold(costs)) return std::nullopt;
  if (!costs.dense()) {
    const bool suited =
        is_sparse(costs, masses) && !costs.rounded && is_assignment(masses) && costs.tied();
    return suited ? match(costs, masses, problem.team) : std::nullopt;
  }
  // Ties let a search end at the first column with room, so then the paths repay even a copy.
  const bool promising = is_small(masses) || costs.tied();
  if (!promising && !HeldRows::borrows(costs)) return std::nullopt;
  return augment(HeldRows(costs, masses, Layout::tall, problem.team), promising, problem.team);
}

std::optional<Iterate> by_paths(const Problem& problem, const RowCosts& costs, const Masses& masses,
                                int level) {
  std::optional<Iterate> found = paths_for(problem, costs, masses);
  if (!found) return std::nullopt;
  problem.record("paths", 0,
                 {.level = static_cast<double>(level),
                  .active_edges = static_cast<double>(found->edges.size())});
  return found;
}

}  // namespace

bool is_small(const Masses& masses) {
  return nodes_of(masses) <= (is_assignment(masses) ? kSmallAssignment : kSmall);
}

bool can_hold(const RowCosts& costs) {
  return costs.stored || costs.source->pairs() <= kMostCopied;
}

std::optional<Iterate> direct_start(const Problem& problem, const RowCosts& costs,
                                    const Masses& masses, int level) {
  if (auto found = costs.stored ? by_sorting(problem, costs, masses, level) : std::nullopt) {
    return found;
  }
  if (auto found = by_paths(problem, costs, masses, level)) return found;
  const bool bids = is_small(masses) || (is_sparse(costs, masses) && can_hold(costs));
  if (bids || (costs.stored && costs.tied())) {
    if (auto found = by_merging(problem, costs, masses, level)) return found;
  }
  if (!bids) return std::nullopt;
  return by_auction(problem, costs, masses, level, {}, kFirstMargin * costs.scale());
}

Iterate robust_start(const Problem& problem, const RowCosts& costs) {
  const Masses& masses = problem.masses;
  if (!costs.stored) {
    if (auto found = by_sorting(problem, costs, masses, 0)) return *found;
  }
  if (!costs.stored || !costs.tied()) {
    if (auto found = by_merging(problem, costs, masses, 0)) return *found;
  }
  return by_auction(problem, costs, masses, 0, {}, kFirstMargin * costs.scale());
}

}  // namespace maskopt::transporting
