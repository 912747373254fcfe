#pragma once

#include "transport/problem.hpp"
#include "transport/semi_dual.hpp"

namespace maskopt::transporting {

struct Regularised {
  VectorXd g;
  Evaluation at;
};

/// The weight of whichever regulariser is asked for, or 0.
inline double regulariser_weight(const TransportOptions& options) {
  return options.entropy + options.quadratic;
}

/// Maximises the semi-dual until its residual is within `tolerance` or rounding stops it, from `g`
/// if that is not empty.
Regularised maximise(const Problem& problem, const RowCosts& costs, VectorXd g, double tolerance);

/// The plan that the potentials stand for, with its figures.
TransportResult write_plan(const Problem& problem, const RowCosts& costs,
                           const Regularised& solution);

/// The regularised plan on its heaviest pairs and those of an exact plan, `edges` at most.
TransportResult solve_capped(const Problem& problem, const RowCosts& costs, Offset edges);

}  // namespace maskopt::transporting
