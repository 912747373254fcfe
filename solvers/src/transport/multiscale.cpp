#include "transport/multiscale.hpp"

#include "transport/direct.hpp"
#include "transport/estimate.hpp"
#include "transport/lift.hpp"
#include "transport/point_tree.hpp"
#include "transport/sorted.hpp"

namespace maskopt::transporting {
namespace {

// The tree rules out far fewer other distances than squared ones. Up to so many of them, an auction
// is quicker.
constexpr Offset kMostAuctioned = Offset{1} << 22;

struct Level {
  const Table& sources;
  const Table& targets;
  const Masses& masses;
  Metric metric;
  int number;  ///< 0 is the finest.
  PointTree pairs{sources, targets, metric};
};

Iterate solve_coarse(const Problem& problem, const Level& level);

/// The edges and potentials of the next coarser level's solution.
Iterate lifted_start(const Problem& problem, const Level& level) {
  const Masses& masses = level.masses;
  const Grouping grouping(masses);
  const Table sources = grouping.rows.centres(level.sources, masses.source);
  const Table targets = grouping.cols.centres(level.targets, masses.target);
  const Masses sums = grouping.sum(masses);
  const Iterate coarse =
      solve_coarse(problem, {sources, targets, sums, level.metric, level.number + 1});
  return {
      lift_edges(coarse.edges, grouping, masses, level.pairs, problem.team),
      {zero_potentials(masses.source), lift_potentials(coarse, sources, level.targets, level.metric,
                                                       grouping.cols, masses.target)}};
}

Iterate solve_level(const Problem& problem, const Level& level, const VectorXd& warm_start) {
  const Masses& masses = level.masses;
  Iterate iterate{Edges(), {zero_potentials(masses.source), zero_potentials(masses.target)}};
  if (warm_start.size() > 0) {
    iterate.duals.g = warm_start;
  } else if (!is_coarsest(masses)) {
    iterate = lifted_start(problem, level);
  }
  add_candidates(level.pairs, kInfinity, iterate, problem.team);
  follow_central_path(problem, level.pairs, masses, level.number, iterate);
  return iterate;
}

/// Ends on a vertex, as a plan that is not quite feasible would mislead every level below.
Iterate solve_coarse(const Problem& problem, const Level& level) {
  const bool small = is_small(level.masses);
  Iterate found;
  if (small) {
    const Points points{view_of(level.sources), view_of(level.targets), level.metric};
    const RowCosts costs(points, false, problem.team);
    found = direct_start(problem, costs, level.masses, level.number).value();
  } else {
    found = solve_level(problem, level, {});
  }
  Vertex vertex = pivot_and_price(problem, level.pairs, level.masses, level.number, found);
  found.edges = unite(vertex.plan, found.edges);
  found.duals = std::move(vertex.duals);
  if (small) add_candidates(level.pairs, kInfinity, found, problem.team);
  return found;
}

/// One side's points in the order of a tree.
struct Side {
  Side() = default;
  Side(const MatrixView& given, const VectorXd& mass, const Team& team) : points(to_table(given)) {
    // Fewer points without mass stay where they are, so that a grid keeps its blocks.
    constexpr double kMostEmpty = 0.25;
    std::vector<Index> all = indices(0, static_cast<Index>(mass.size()));
    auto empty =
        std::stable_partition(all.begin(), all.end(), [&](Index k) { return mass[k] > 0; });
    if (static_cast<double>(all.end() - empty) <= kMostEmpty * std::ssize(all)) empty = all.end();
    solved = tree_order(points, {all.begin(), empty}, team);
    order = solved;
    std::ranges::copy(tree_order(points, {empty, all.end()}, team), std::back_inserter(order));
    points = Table(points(order, Eigen::all));
  }

  Table points;
  std::vector<Index> order;
  /// The start of the order. Only points without mass follow it.
  std::vector<Index> solved;
};

}  // namespace

bool lies_in_space(const Problem& problem) {
  const auto* points = std::get_if<Points>(&problem.costs);
  const Hierarchy hierarchy = problem.options.hierarchy;
  return points != nullptr && points->sources.cols <= kTreeDimensions &&
         (hierarchy == Hierarchy::automatic || hierarchy == Hierarchy::tree) &&
         problem.options.source_groups.empty();
}

bool suits_tree(const Problem& problem) {
  if (!lies_in_space(problem)) return false;
  const auto& points = std::get<Points>(problem.costs);
  if (!std::holds_alternative<std::monostate>(points.allowed)) return false;
  if (problem.asks_for_steps() || points.sources.cols == 1) return true;
  return !is_small(problem.masses) && (points.metric == Metric::sqeuclidean ||
                                       Offset{problem.rows} * problem.cols > kMostAuctioned);
}

Vertex solve_on_tree(const Problem& problem) {
  const auto& points = std::get<Points>(problem.costs);
  if (points.sources.cols == 1 && !problem.asks_for_steps()) {
    // On a line the sorted plan's potentials are feasible by convexity, and need no pricing.
    Iterate sorted = sorted_plan(points, problem.masses);
    problem.record("sort", 1, {.active_edges = static_cast<double>(sorted.edges.size())});
    return {std::move(sorted.edges), std::move(sorted.duals)};
  }
  Side rows;
  Side cols;
  problem.team.run(2, [&](int side) {
    side == 0 ? rows = Side(points.sources, problem.masses.source, problem.team)
              : cols = Side(points.targets, problem.masses.target, problem.team);
  });
  const Table sources = rows.points.topRows(std::ssize(rows.solved));
  const Table targets = cols.points.topRows(std::ssize(cols.solved));
  const Masses masses{problem.masses.source(rows.solved), problem.masses.target(cols.solved)};
  VectorXd warm_start;
  if (problem.warm_start.size() > 0) warm_start = problem.warm_start(cols.solved);
  const Level finest{sources, targets, masses, points.metric, 0};
  const Vertex sorted =
      finish(problem, finest.pairs, masses, solve_level(problem, finest, warm_start));

  Duals duals{VectorXd::Constant(problem.rows, -kInfinity),
              VectorXd::Constant(problem.cols, -kInfinity)};
  duals.f.head(sources.rows()) = sorted.duals.f;
  duals.g.head(targets.rows()) = sorted.duals.g;
  if (!duals.f.allFinite() || !duals.g.allFinite()) {
    complete(PointTree(rows.points, cols.points, points.metric), duals, problem.team);
  }
  std::vector<std::pair<Index, Edge>> list;
  sorted.plan.for_each([&](Index i, Index j, Offset e) {
    list.emplace_back(rows.order[i], Edge{cols.order[j], sorted.plan.cost[e], sorted.plan.mass[e]});
  });
  Vertex vertex{sort_edges(problem.rows, problem.cols, list), duals};
  vertex.duals.f(rows.order) = duals.f;
  vertex.duals.g(cols.order) = duals.g;
  return vertex;
}

}  // namespace maskopt::transporting
