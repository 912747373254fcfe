// The starts that take no Newton steps, and which costs they suit.
#pragma once

#include <optional>

#include "transport/interior.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {

/// Whether the problem is too small to repay Newton steps.
bool is_small(const Masses& masses);

/// An optimal or nearly optimal plan, if the costs are small, sparse, sorted or hardly contested.
std::optional<Iterate> direct_start(const Problem& problem, const RowCosts& costs,
                                    const Masses& masses, int level);

/// Whether the costs are in memory, or a copy of them would be of moderate size.
bool can_hold(const RowCosts& costs);

/// A nearly optimal plan for any costs that can be held.
Iterate robust_start(const Problem& problem, const RowCosts& costs);

}  // namespace maskopt::transporting
