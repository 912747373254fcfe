#pragma once

#include "transport/row_costs.hpp"
#include "transport/vertex.hpp"

namespace maskopt::transporting {

/// The optimal vertex, from a scan of the rows. Throws a Shortfall if there is none.
Vertex solve_on_rows(const Problem& problem, const RowCosts& costs);

/// The same, or from a tree if the costs suit one.
Vertex solve_exactly(const Problem& problem, const RowCosts& costs);

}  // namespace maskopt::transporting
