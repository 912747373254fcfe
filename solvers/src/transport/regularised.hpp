// Entropic and quadratic plans. Each follows from its potentials, which maximise a smooth dual.
#pragma once

#include <algorithm>
#include <cmath>

#include "maskopt/linalg/scaling.hpp"
#include "transport/problem.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {

/// Takes a row's number, its costs as the source serves them, and its masses.
using PlanVisitor = std::function<void(Index, const linalg::Row&, const linalg::ScaledRow&)>;

/// Potentials at which each row has its mass, and their plan. It borrows the problem and its costs.
struct Regularised {
  Duals duals;
  double value = 0;     ///< Of the dual.
  double residual = 0;  ///< The columns' errors, added up, over the total mass.
  /// About the share by which an entropic plan's masses differ from those of the potentials.
  double rounding = 0;
  /// Shows the rows from the first up to the last, leaving out those without mass.
  std::function<void(Index, Index, const PlanVisitor&)> visit;
};

/// No sum of masses errs by more than this many times their mean `rounding`.
constexpr double kWorstRounding = 8;

struct Goal {
  double weight;     ///< Of the regulariser.
  double tolerance;  ///< For the residual.
  /// Keeps to float64, even if float32 would meet the tolerance.
  bool wide = false;
  /// The exact plan's g, if the caller has it already.
  VectorXd exact;
};

/// For the progress bar: the share of the digits that are asked for that a residual has.
inline double share_done(const Problem& problem, double residual) {
  const double done = std::log(residual) / std::log(problem.options.tolerance);
  return done > 0 ? std::min(done, 0.95) : 0;
}

/// No plan has a smaller objective than this.
inline double dual_bound(const Problem& problem, const Regularised& found) {
  return found.value - kWorstRounding * found.rounding * problem.options.entropy * problem.total;
}

/// Maximises the dual until the residual is within the tolerance or rounding stops it, from `g` if
/// that is not empty. Throws std::invalid_argument if rounding stops it far short.
Regularised maximise(const Problem& problem, const RowCosts& costs, VectorXd g, Goal goal);

/// Room for every pair of an item in the lists of a whole batch, or else empty.
struct Room {
  std::span<Index> columns;
  std::span<double> mass;

  /// Moves `count` edges to an earlier place, or leaves them if they are there.
  void move_down(Offset from, Offset count, Offset to) const {
    if (from == to) return;
    std::ranges::copy(columns.subspan(from, count), columns.begin() + to);
    std::ranges::copy(mass.subspan(from, count), mass.begin() + to);
  }
};

/// The plan on all allowed pairs. If there is `room`, its columns and masses go there.
TransportResult solve_regularised(const Problem& problem, const RowCosts& costs, const VectorXd& g,
                                  const Room& room = {});

}  // namespace maskopt::transporting
