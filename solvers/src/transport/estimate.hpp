// Where the interior-point method starts: estimated duals, and the edges that they make likely.
#pragma once

#include "transport/interior.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {

struct Estimate {
  Iterate iterate;
  double misplaced;  ///< The marginal residual of the last sweep.
};

/// Duals from Sinkhorn sweeps at a falling temperature, with no edges yet. `g` may be empty.
/// If it is `trusted`, only the coldest sweeps are taken.
Estimate anneal(const Problem& problem, const RowCosts& costs, const Masses& masses, VectorXd g,
                bool trusted);

/// Adds the best few pairs of each row and column, among those whose reduced cost is below
/// `ceiling`. Sets f so that each row's least reduced cost is 0, and the blur from the others.
void add_candidates(const Pairs& pairs, double ceiling, Iterate& iterate, const Team& team);

}  // namespace maskopt::transporting
