#pragma once

#include "transport/problem.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {

/// The proof that no plan exists, if none does. Otherwise it sets the problem's `immovable`.
///
/// A maximum flow on a sample of the allowed pairs finds the sources that are short of room. They
/// draw more pairs until the flow is complete, or they have no other target left.
std::optional<Shortfall> find_shortfall(Problem& problem, const RowCosts& costs);

}  // namespace maskopt::transporting
