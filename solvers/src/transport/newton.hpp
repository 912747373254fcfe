// Damped Newton steps on the semi-dual of a regularised problem, through the Schur system.
#pragma once

#include "transport/regularised.hpp"

namespace maskopt::transporting {

/// The regulariser's weight over the size of the differences in cost that it blurs.
inline double weight_per_temperature(const Problem& problem) {
  return problem.options.quadratic > 0 ? std::max(problem.rows, problem.cols) / problem.total : 1;
}

/// Steps from `g` until the goal's tolerance is met, or rounding allows no more progress.
Regularised take_newton_steps(const Problem& problem, const RowCosts& costs, VectorXd g,
                              const Goal& goal, int most_steps);

}  // namespace maskopt::transporting
