// Monge costs: those with an order of the rows and of the columns in which crossing pairs never
// pay. Filling the columns in that order is optimal. Points on a line have such costs, and so have
// rank 1, constants, and sums of a row's and a column's term.
#pragma once

#include <optional>

#include "transport/held_rows.hpp"

namespace maskopt::transporting {

/// The plan that fills the columns in order, with finite potentials that are feasible on all pairs.
Iterate sorted_plan(const Points& line, const Masses& masses);

/// The same for a matrix, if a sample of it suggests an order. It may then be far from optimal.
std::optional<Iterate> sorted_plan(const HeldRows& rows, const Team& team);

}  // namespace maskopt::transporting
