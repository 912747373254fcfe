#pragma once

#include "transport/problem.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {

/// Sets the problem's `require_feasible`, which then borrows both arguments.
///
/// A maximum flow on a sample of the allowed pairs finds the sources that are short of room. They
/// draw more pairs until the flow is complete, or they have no other target left.
void watch_feasibility(Problem& problem, const RowCosts& costs);

}  // namespace maskopt::transporting
