#include "transport/exact.hpp"

#include "transport/estimate.hpp"
#include "transport/lift.hpp"
#include "transport/point_tree.hpp"

namespace maskopt::transporting {
namespace {

// A level with no more rows and columns than this is not coarsened.
constexpr Index kCoarsest = 64;

bool is_coarsest(const Masses& masses) {
  return std::max(masses.source.size(), masses.target.size()) <= kCoarsest;
}

Masses coarse_masses(const Grouping& grouping, const Masses& masses) {
  return {grouping.rows.sum(masses.source), grouping.cols.sum(masses.target)};
}

Grouping runs_of(const Masses& masses) {
  return {Groups(static_cast<Index>(masses.source.size())),
          Groups(static_cast<Index>(masses.target.size()))};
}

/// Runs the interior-point method on a level, from the start that it has been given.
Iterate refine(const Problem& problem, const Pairs& pairs, const Masses& masses, int level,
               Iterate iterate) {
  const Duals start = iterate.duals;
  follow_central_path(problem, pairs, masses, level, iterate);
  // Costs near the limits of float64 can overflow a step. Pivots need only finite duals.
  if (!std::isfinite(weighted_sum(masses.source, iterate.duals.f) +
                     weighted_sum(masses.target, iterate.duals.g))) {
    iterate.duals = start;
  }
  return iterate;
}

Iterate solve_points(const Problem& problem, const Table& sources, const Table& targets,
                     const Masses& masses, int level, const VectorXd& warm_start) {
  const Metric metric = std::get<Points>(problem.costs).metric;
  const PointTree pairs(sources, targets, metric);
  Iterate start{Edges(), {zero_potentials(masses.source), zero_potentials(masses.target)}};
  if (warm_start.size() > 0) {
    start.duals.g = warm_start;
  } else if (!is_coarsest(masses)) {
    const Grouping grouping = runs_of(masses);
    const Table centres = grouping.rows.centres(sources, masses.source);
    const Iterate coarse =
        solve_points(problem, centres, grouping.cols.centres(targets, masses.target),
                     coarse_masses(grouping, masses), level + 1, {});
    start.edges = lift_edges(coarse.edges, grouping, masses, pairs, problem.team);
    start.duals.g = lift_potentials(coarse, centres, targets, metric, grouping.cols, masses.target);
  }
  add_candidates(pairs, kInfinity, start, problem.team);
  Iterate found = refine(problem, pairs, masses, level, std::move(start));
  if (level == 0) return found;
  // A coarse plan that is not quite feasible would mislead every level below it.
  Vertex vertex = pivot_and_price(problem, pairs, masses, level, found);
  found.edges = unite(vertex.plan, found.edges);
  found.duals = vertex.duals;
  return found;
}

Iterate solve_rows(const Problem& problem, const Costs& costs, const RowCosts& pairs,
                   const Masses& masses, int level) {
  const TransportOptions& options = problem.options;
  const bool warm = problem.warm_start.size() > 0;
  const bool labelled = level == 0 && !options.source_groups.empty();
  VectorXd g = problem.warm_start;
  Edges lifted;
  if (!warm &&
      (labelled || (options.hierarchy == Hierarchy::consecutive && !is_coarsest(masses)))) {
    const Grouping grouping =
        labelled ? Grouping{Groups(options.source_groups), Groups(options.target_groups)}
                 : runs_of(masses);
    Table sources;
    Table targets;
    const Costs small =
        coarse_costs(costs, pairs, grouping, masses, sources, targets, problem.team);
    const Iterate coarse = solve_rows(problem, small, RowCosts(small, false, problem.team),
                                      coarse_masses(grouping, masses), level + 1);
    lifted = lift_edges(coarse.edges, grouping, masses, pairs, problem.team);
    g = coarse.duals.g(grouping.cols.of) + zero_potentials(masses.target);
  }
  Iterate start = anneal(problem, pairs, masses, std::move(g), warm);
  start.edges = std::move(lifted);
  add_candidates(pairs, start.blur, start, problem.team);
  return refine(problem, pairs, masses, level, std::move(start));
}

}  // namespace

bool suits_tree(const Problem& problem) {
  const auto* points = std::get_if<Points>(&problem.costs);
  return points != nullptr && points->sources.cols <= kTreeDimensions &&
         std::holds_alternative<std::monostate>(points->allowed) &&
         problem.options.hierarchy == Hierarchy::automatic && problem.options.source_groups.empty();
}

Vertex solve_on_tree(const Problem& problem) {
  const auto& points = std::get<Points>(problem.costs);
  std::array<Table, 2> clouds{to_table(points.sources), to_table(points.targets)};
  std::array<std::vector<Index>, 2> orders;
  problem.team.run(2, [&](int side) {
    orders[side] = tree_order(clouds[side]);
    clouds[side] = Table(clouds[side](orders[side], Eigen::all));
  });
  const Masses masses{problem.masses.source(orders[0]), problem.masses.target(orders[1])};
  VectorXd warm_start;
  if (problem.warm_start.size() > 0) warm_start = problem.warm_start(orders[1]);
  const Vertex sorted = finish(problem, PointTree(clouds[0], clouds[1], points.metric), masses,
                               solve_points(problem, clouds[0], clouds[1], masses, 0, warm_start));

  std::vector<std::pair<Index, Edge>> list;
  sorted.plan.for_each([&](Index i, Index j, Offset e) {
    list.emplace_back(orders[0][i], Edge{orders[1][j], sorted.plan.cost[e], sorted.plan.mass[e]});
  });
  Vertex vertex{sort_edges(problem.rows, problem.cols, list), sorted.duals};
  vertex.duals.f(orders[0]) = sorted.duals.f;
  vertex.duals.g(orders[1]) = sorted.duals.g;
  return vertex;
}

Vertex solve_on_rows(const Problem& problem, const RowCosts& costs) {
  return finish(problem, costs, problem.masses,
                solve_rows(problem, problem.costs, costs, problem.masses, 0));
}

}  // namespace maskopt::transporting
