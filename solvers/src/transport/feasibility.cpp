#include "transport/feasibility.hpp"

#include <utility>

#include "maskopt/graph/hall.hpp"

namespace maskopt::transporting {
namespace {

// A random graph of this degree nearly always carries the whole flow at the first try.
constexpr Index kFirstSample = 12;

/// The share of the mass that no plan can move. Throws its Shortfall if that is too much to ignore.
double immovable_share(const Problem& problem, const RowCosts& costs) {
  if (costs.complete()) return 0;
  const auto& [source, target] = problem.masses;
  const Units units(problem.masses);
  Duals open{zero_potentials(source), zero_potentials(target)};
  Index count = kFirstSample * row_share(problem.masses);
  Edges edges = costs.sample(open, count, problem.team);
  graph::HallSet set;
  while (true) {
    set = graph::hall_set(edges.pattern.view(), units.source, units.target);
    if (set.shortfall <= units.dust) return 0;
    open = {VectorXd::Constant(problem.rows, -kInfinity), zero_potentials(target)};
    open.f(set.rows).setZero();
    open.g(set.columns).setConstant(-kInfinity);
    const Edges more = costs.sample(open, count, problem.team);
    if (more.size() == 0) break;
    edges = unite(edges, more);
    count = std::min(problem.cols, count + count / 2);
  }
  const double share = static_cast<double>(set.shortfall) / static_cast<double>(units.total);
  // It is missed once by the rows and once by the columns.
  if (share < kOptimal / 4) return share;
  throw Shortfall{0, set.rows, set.columns, source(set.rows).sum(), target(set.columns).sum()};
}

}  // namespace

void watch_feasibility(Problem& problem, const RowCosts& costs) {
  problem.require_feasible = [&, known = false]() mutable {
    if (!std::exchange(known, true)) problem.immovable = immovable_share(problem, costs);
  };
}

}  // namespace maskopt::transporting
