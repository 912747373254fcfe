#include "transport/exact.hpp"

#include "transport/estimate.hpp"
#include "transport/lift.hpp"
#include "transport/point_tree.hpp"

namespace maskopt::transporting {
namespace {

// A level with no more rows and columns than this is not coarsened.
constexpr Index kCoarsest = 64;
// With no more rows and columns than this together, Newton steps take longer than they save.
constexpr Index kPivotsAlone = 128;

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
  if (level == 0 && masses.source.size() + masses.target.size() <= kPivotsAlone) {
    iterate.reach = iterate.blur;
    return iterate;
  }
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

/// The groups of the next coarser level, if the options ask for one.
std::optional<Grouping> choose_groups(const TransportOptions& options, const Costs& costs,
                                      const Masses& masses, int level) {
  if (level == 0 && !options.source_groups.empty()) {
    return Grouping{Groups(options.source_groups), Groups(options.target_groups)};
  }
  if (is_coarsest(masses)) return std::nullopt;
  if (options.hierarchy == Hierarchy::consecutive) return runs_of(masses);
  const std::optional<Scores::Factors> vectors = vectors_of(costs);
  if (options.hierarchy != Hierarchy::tree || !vectors) return std::nullopt;
  return Grouping{Groups(to_table(vectors->queries)), Groups(to_table(vectors->keys))};
}

Iterate solve_rows(const Problem& problem, const Costs& costs, const RowCosts& pairs,
                   const Masses& masses, int level) {
  const bool warm = problem.warm_start.size() > 0;
  VectorXd g = problem.warm_start;
  Edges lifted;
  if (const auto groups =
          warm ? std::nullopt : choose_groups(problem.options, costs, masses, level)) {
    const Grouping& grouping = *groups;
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

/// One side's points in the order of a tree.
struct Side {
  Side() = default;
  Side(const MatrixView& given, const VectorXd& mass) : points(to_table(given)) {
    // Fewer points without mass stay where they are, so that a grid keeps its blocks.
    constexpr double kMostEmpty = 0.25;
    std::vector<Index> all = indices(0, static_cast<Index>(mass.size()));
    auto empty =
        std::stable_partition(all.begin(), all.end(), [&](Index k) { return mass[k] > 0; });
    if (static_cast<double>(all.end() - empty) <= kMostEmpty * std::ssize(all)) empty = all.end();
    solved = tree_order(points, {all.begin(), empty});
    order = solved;
    std::ranges::copy(tree_order(points, {empty, all.end()}), std::back_inserter(order));
    points = Table(points(order, Eigen::all));
  }

  Table points;
  std::vector<Index> order;
  /// The start of the order. Only points without mass follow it.
  std::vector<Index> solved;
};

}  // namespace

bool suits_tree(const Problem& problem) {
  const auto* points = std::get_if<Points>(&problem.costs);
  const Hierarchy hierarchy = problem.options.hierarchy;
  return points != nullptr && points->sources.cols <= kTreeDimensions &&
         std::holds_alternative<std::monostate>(points->allowed) &&
         (hierarchy == Hierarchy::automatic || hierarchy == Hierarchy::tree) &&
         problem.options.source_groups.empty();
}

Vertex solve_on_tree(const Problem& problem) {
  const auto& points = std::get<Points>(problem.costs);
  Side rows;
  Side cols;
  problem.team.run(2, [&](int side) {
    side == 0 ? rows = Side(points.sources, problem.masses.source)
              : cols = Side(points.targets, problem.masses.target);
  });
  const Table sources = rows.points.topRows(std::ssize(rows.solved));
  const Table targets = cols.points.topRows(std::ssize(cols.solved));
  const Masses masses{problem.masses.source(rows.solved), problem.masses.target(cols.solved)};
  VectorXd warm_start;
  if (problem.warm_start.size() > 0) warm_start = problem.warm_start(cols.solved);
  const Vertex sorted = finish(problem, PointTree(sources, targets, points.metric), masses,
                               solve_points(problem, sources, targets, masses, 0, warm_start));

  Duals duals{VectorXd::Constant(problem.rows, -kInfinity),
              VectorXd::Constant(problem.cols, -kInfinity)};
  duals.f.head(sources.rows()) = sorted.duals.f;
  duals.g.head(targets.rows()) = sorted.duals.g;
  complete(PointTree(rows.points, cols.points, points.metric), duals, problem.team);
  std::vector<std::pair<Index, Edge>> list;
  sorted.plan.for_each([&](Index i, Index j, Offset e) {
    list.emplace_back(rows.order[i], Edge{cols.order[j], sorted.plan.cost[e], sorted.plan.mass[e]});
  });
  Vertex vertex{sort_edges(problem.rows, problem.cols, list), duals};
  vertex.duals.f(rows.order) = duals.f;
  vertex.duals.g(cols.order) = duals.g;
  return vertex;
}

Vertex solve_on_rows(const Problem& problem, const RowCosts& costs) {
  Vertex vertex = finish(problem, costs, problem.masses,
                         solve_rows(problem, problem.costs, costs, problem.masses, 0));
  complete(costs, vertex.duals, problem.team);
  return vertex;
}

}  // namespace maskopt::transporting
