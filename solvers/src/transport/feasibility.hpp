#pragma once

#include "transport/problem.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {

/// The share of the mass that no plan can move. Throws its Shortfall if that is too much to ignore.
///
/// A maximum flow on a sample of the allowed pairs finds the sources that are short of room. They
/// draw more pairs until the flow is complete, or they have no other target left.
double immovable_share(const Problem& problem, const RowCosts& costs);

}  // namespace maskopt::transporting
