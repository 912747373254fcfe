#include "transport/exact.hpp"

#include "transport/direct.hpp"
#include "transport/estimate.hpp"
#include "transport/lift.hpp"
#include "transport/multiscale.hpp"

namespace maskopt::transporting {
namespace {

// Sweeps that leave more of the mass misplaced have missed the costs' scale, and Newton steps from
// there would stall. Most attention heads stay below it.
constexpr double kMostMisplaced = 0.45;

/// The groups of the next coarser level, if the options ask for one.
std::optional<Grouping> choose_groups(const Problem& problem, const Costs& costs,
                                      const Masses& masses, int level) {
  const TransportOptions& options = problem.options;
  if (level == 0 && !options.source_groups.empty()) {
    return Grouping{Groups(options.source_groups), Groups(options.target_groups)};
  }
  if (is_coarsest(masses)) return std::nullopt;
  if (options.hierarchy == Hierarchy::consecutive) return Grouping(masses);
  const std::optional<Scores::Factors> vectors = vectors_of(costs);
  if (options.hierarchy != Hierarchy::tree || !vectors) return std::nullopt;
  return Grouping{Groups(to_table(vectors->queries), problem.team),
                  Groups(to_table(vectors->keys), problem.team)};
}

/// Newton steps on each level of the hierarchy that the options ask for.
Iterate solve_levels(const Problem& problem, const Costs& costs, const RowCosts& pairs,
                     const Masses& masses, int level) {
  const bool warm = problem.warm_start.size() > 0;
  VectorXd g = problem.warm_start;
  Edges lifted;
  if (const auto groups = warm ? std::nullopt : choose_groups(problem, costs, masses, level)) {
    const Grouping& grouping = *groups;
    Table sources;
    Table targets;
    const Costs small =
        coarse_costs(costs, pairs, grouping, masses, sources, targets, problem.team);
    const Iterate coarse = solve_levels(problem, small, RowCosts(small, false, problem.team),
                                        grouping.sum(masses), level + 1);
    lifted = lift_edges(coarse.edges, grouping, masses, pairs, problem.team);
    g = coarse.duals.g(grouping.cols.of) + zero_potentials(masses.target);
  }
  Iterate iterate = anneal(problem, pairs, masses, std::move(g), warm).iterate;
  iterate.edges = std::move(lifted);
  add_candidates(pairs, iterate.blur, iterate, problem.team);
  follow_central_path(problem, pairs, masses, level, iterate);
  return iterate;
}

/// Where the pivots start.
Iterate start_of_pivots(const Problem& problem, const RowCosts& costs) {
  const Masses& masses = problem.masses;
  if (problem.asks_for_steps() || !can_hold(costs)) {
    return solve_levels(problem, problem.costs, costs, masses, 0);
  }
  if (auto direct = direct_start(problem, costs, masses, 0)) return std::move(*direct);
  // Sweeps are of little use in space.
  if (lies_in_space(problem)) return robust_start(problem, costs);
  const VectorXd& warm = problem.warm_start;
  auto [iterate, misplaced] = anneal(problem, costs, masses, warm, warm.size() > 0);
  if (!(misplaced <= kMostMisplaced)) return robust_start(problem, costs);
  add_candidates(costs, iterate.blur, iterate, problem.team);
  if (follow_central_path(problem, costs, masses, 0, iterate, true)) return iterate;
  return robust_start(problem, costs);
}

}  // namespace

Vertex solve_on_rows(const Problem& problem, const RowCosts& costs) {
  Vertex vertex = finish(problem, costs, problem.masses, start_of_pivots(problem, costs));
  complete(costs, vertex.duals, problem.team);
  return vertex;
}

Vertex solve_exactly(const Problem& problem, const RowCosts& costs) {
  return suits_tree(problem) ? solve_on_tree(problem) : solve_on_rows(problem, costs);
}

}  // namespace maskopt::transporting
