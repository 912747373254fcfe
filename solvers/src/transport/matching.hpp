// Shortest paths for a sparse assignment with ties, where an auction's margins would part the ties
// and leave a pivot for nearly every row.
#pragma once

#include <optional>

#include "transport/held_rows.hpp"
#include "transport/interior.hpp"

namespace maskopt::transporting {

/// The best plan on each row's cheapest few pairs, and its potentials. Rows that those pairs cannot
/// serve are left empty. It gives up once the searches grow long.
std::optional<Iterate> match(const RowCosts& costs, const Masses& masses, const Team& team);

}  // namespace maskopt::transporting
