#include "transport/regularised.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "transport/exact.hpp"
#include "transport/newton.hpp"
#include "transport/sinkhorn.hpp"
#include "transport/write_plan.hpp"

namespace maskopt::transporting {
namespace {

// Potentials further apart than this many temperatures cost a plan its precision.
constexpr double kWidest = 1e6;
// A start that misplaces more of the mass than this is no better than the exact plan.
constexpr double kUsefulStart = 0.05;
constexpr double kUsefulWarmStart = 0.5;
// Nor is one from which Newton's method takes more steps than this.
constexpr int kDirectSteps = 50;
constexpr int kUnlimited = std::numeric_limits<int>::max();
// A plan that rounding has stopped further than this from its marginals is of no use.
constexpr double kWorstResidual = 1e-6;

/// Takes off the constant that potentials are free to have, as it would cost them precision.
/// Columns without mass get −∞.
VectorXd centred(const Problem& problem, const VectorXd& g) {
  const VectorXd& target = problem.masses.target;
  return (g + zero_potentials(target)).array() - weighted_sum(target / problem.total, g);
}

/// Sweeps, if the plan is entropic. The result has a plan to visit only if they met the tolerance.
Regularised approach(const Problem& problem, const RowCosts& costs, const VectorXd& g,
                     const Goal& goal) {
  if (problem.options.entropy == 0) return {.duals = {.g = g}, .residual = kInfinity};
  Regularised swept = sweep(problem, costs, g, goal);
  if (!(swept.residual <= goal.tolerance)) swept.visit = nullptr;
  return swept;
}

/// The exact plan's potentials leave no gap in the costs to cross, however weak the regulariser.
Regularised from_exact_plan(const Problem& problem, const RowCosts& costs, const Goal& goal) {
  const VectorXd g = goal.exact.size() > 0 ? goal.exact : solve_exactly(problem, costs).duals.g;
  Regularised swept = approach(problem, costs, centred(problem, g), goal);
  if (swept.visit) return swept;
  return take_newton_steps(problem, costs, swept.duals.g, goal, kUnlimited);
}

/// From `g`, which may be empty, if that is near enough, and otherwise from the exact plan.
Regularised climb(const Problem& problem, const RowCosts& costs, const VectorXd& g,
                  const Goal& goal) {
  const bool warm = g.size() > 0;
  Regularised start = approach(problem, costs, warm ? g : VectorXd::Zero(problem.cols), goal);
  if (start.visit) return start;
  const auto attempt = [&](bool direct) {
    return direct ? take_newton_steps(problem, costs, start.duals.g, goal, kDirectSteps)
                  : from_exact_plan(problem, costs, goal);
  };
  const bool near = problem.options.entropy == 0
                        ? warm
                        : start.residual < (warm ? kUsefulWarmStart : kUsefulStart);
  Regularised first = attempt(near);
  if (first.residual <= std::max(goal.tolerance, kOptimal)) return first;
  // Either way can fail where the other does not.
  Regularised second = attempt(!near);
  return first.residual <= second.residual ? std::move(first) : std::move(second);
}

}  // namespace

Regularised maximise(const Problem& problem, const RowCosts& costs, VectorXd g, Goal goal) {
  goal.tolerance = std::max(goal.tolerance, 3 * problem.immovable);
  if (g.size() > 0) {
    g = centred(problem, g);
    // Such a start may leave the parts of a plan needlessly far apart.
    const double temperature = goal.weight / weight_per_temperature(problem);
    if (!(largest_finite(g) < kWidest * temperature)) g.resize(0);
  }
  Regularised found = climb(problem, costs, g, goal);
  if (found.residual <= std::max(goal.tolerance, kWorstResidual)) return found;
  throw std::invalid_argument(
      "the regulariser is too weak beside these costs and masses for float64 to meet the "
      "marginals; raise it, or ask for the exact plan");
}

TransportResult solve_regularised(const Problem& problem, const RowCosts& costs, const VectorXd& g,
                                  const Room& room) {
  Goal goal{problem.options.regulariser(), problem.options.tolerance};
  const Regularised found = maximise(problem, costs, g, goal);
  TransportResult result = write_plan(problem, costs, found, room);
  // Float32 weights may have hidden a residual, and they cannot prove a plan optimal.
  const bool doubtful =
      result.marginal_residual > goal.tolerance || result.status == Status::optimal;
  if (!doubtful || found.rounding < kOptimal) return result;
  goal.wide = true;
  return write_plan(problem, costs, maximise(problem, costs, found.duals.g, goal), room);
}

}  // namespace maskopt::transporting
