// Optimal transport: choose x[i][j] ≥ 0 to minimise Σ cost[i][j] x[i][j], so that row i sums to
// source[i] and column j to target[j], with an entropic or quadratic term if one is asked for.
//
// An exact plan is found from coarse to fine by an interior-point method on a few active edges a
// row, each step being one Schur solve. Pivots take it to a vertex, and pricing all pairs proves
// it. Small, tied and sorted costs have quicker starts, and an auction takes over where Newton
// steps stall. A regularised plan takes Sinkhorn sweeps, then Newton steps through the same Schur
// system.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/linalg/distances.hpp"
#include "maskopt/linalg/scores.hpp"
#include "maskopt/solvers/outcome.hpp"

namespace maskopt {

/// Distances between two sets of points, one point a row. Both are borrowed.
struct Points {
  MatrixView sources;
  MatrixView targets;
  Metric metric = Metric::sqeuclidean;
  Scores::Allowed allowed;
};

/// A dense or sparse matrix of costs in which +inf forbids a pair, queries and keys with the cost
/// −q·k/√d, or points.
using Costs = std::variant<Scores, Points>;

/// The row and column of each cell of a grid, row by row: the points that its masses lie on.
std::vector<double> grid_cells(Index height, Index width);

enum class Hierarchy {
  automatic,    ///< A tree on points of up to three dimensions; otherwise sweeps find the start.
  consecutive,  ///< Groups of four neighbours in the given order.
  none,
  tree,  ///< A tree on points, or on queries and keys, of any dimension. A matrix has none.
};

/// For the conjugate gradients of an exact plan's Newton steps.
enum class Preconditioner {
  automatic,  ///< The diagonal on each level's first steps, and then the forest.
  diagonal,
  forest,  ///< The whole diagonal, and the heaviest spanning forest of the active edges.
};

struct TransportOptions {
  /// Masses: one list for every item, or the items' lists in turn. Empty means uniform, total 1.
  std::span<const double> source;
  std::span<const double> target;
  /// Totals that differ by no more than this share are equal, and the target is rescaled. Masses
  /// that were float32 need kFloat32MassRounding.
  double mass_rounding = 1e-12;
  /// Scales both totals to 1.
  bool normalize = false;

  /// Adds entropy × Σ x (log x − 1), or quadratic / 2 × Σ x². At most one may be positive.
  double entropy = 0;
  double quadratic = 0;
  /// A regularised plan keeps at most max(⌊density × m × n⌋, m + n − 1) edges.
  double density = 1;
  /// The `marginal_residual` at which a regularised solve stops.
  double tolerance = 1e-9;

  Hierarchy hierarchy = Hierarchy::automatic;
  /// A label for each row and each column, which makes the first coarse level. Both or neither.
  std::span<const std::int64_t> source_groups;
  std::span<const std::int64_t> target_groups;
  /// If false, the finest level keeps the lifted edges but starts their masses and duals cold.
  bool lift = true;
  /// It changes the time taken, never the optimum.
  Preconditioner preconditioner = Preconditioner::automatic;
  /// The `g` of an earlier result. It changes the time taken, never the optimum.
  std::span<const double> warm_start;

  /// 0 means OpenMP's default. The plan does not depend on it, and 1 starts no thread.
  int threads = 0;
  /// In seconds.
  double time_limit = std::numeric_limits<double>::infinity();
  std::stop_token stop;
  ProgressCallback progress;

  /// The weight of whichever regulariser is asked for, or 0 for an exact plan.
  [[nodiscard]] double regulariser() const { return entropy + quadratic; }
};

/// Sixteen units of float32 rounding, which covers a softmax or a division by a sum.
constexpr double kFloat32MassRounding = 2e-6;

/// Sources that hold more mass (`need`) than all the targets they may reach can take (`room`).
struct Shortfall {
  Index item = 0;  ///< The position in the batch.
  std::vector<Index> sources;
  std::vector<Index> targets;
  double need = 0;
  double room = 0;
};

std::string to_string(const Shortfall& proof);

struct TransportResult {
  /// `feasible` if the plan is capped by `density`, or its residual is above 1e-9.
  Status status = Status::optimal;
  /// The pairs that carry mass, in ascending order, with a batch stacked by rows. This and all up
  /// to `omitted_mass` are filled only when the status is optimal or feasible.
  Pattern plan;
  std::vector<double> mass;
  /// Potentials for each row and column of each item. For an exact plan f[i] + g[j] ≤ cost[i][j].
  /// For a regularised one they are -inf where there is no mass.
  std::vector<double> f;
  std::vector<double> g;
  std::vector<double> objectives;  ///< One for each item.
  double objective = std::numeric_limits<double>::quiet_NaN();
  double transport_cost = std::numeric_limits<double>::quiet_NaN();  ///< Without the regulariser.
  /// No plan with these marginals has a smaller objective.
  double bound = std::numeric_limits<double>::quiet_NaN();
  /// The errors of all row and column sums, added up, over the total mass. The worst item's.
  double marginal_residual = std::numeric_limits<double>::quiet_NaN();
  /// What the plan without a cap on its density puts on pairs that this one leaves out.
  double omitted_mass = 0;

  std::optional<Shortfall> infeasibility;
  /// Newton steps, over all levels and items.
  std::int64_t iterations = 0;
  double seconds = 0;
  Trace trace;
};

/// Throws std::invalid_argument for malformed input, such as a NaN cost or unequal totals.
TransportResult transport(const Costs& costs, const TransportOptions& options = {});

/// Solves items of one shape in parallel. Objectives are summed and the worst status stands.
TransportResult transport(std::span<const Costs> batch, const TransportOptions& options = {});

/// The gradient of a loss with respect to the inputs of a regularised plan.
struct TransportGradient {
  std::vector<double> cost;  ///< For each edge of the plan. It is 0 at every other pair.
  /// The target is taken as rescaled to the source's total, so `target` has a weighted mean of 0.
  std::vector<double> source;
  std::vector<double> target;
};

/// Differentiates the optimality conditions on the plan's edges, by one Schur solve an item.
/// `upstream` is the loss's gradient for each edge. Of `options`, the regulariser that made the
/// plan and `threads` are read.
TransportGradient transport_gradient(const PatternView& plan, std::span<const double> mass,
                                     Index items, std::span<const double> upstream,
                                     const TransportOptions& options);

}  // namespace maskopt
