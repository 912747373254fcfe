// A row's threshold is found exactly, and a key's price only by iteration. So where keys far
// outnumber queries, the two change places.
//
// Loads that may differ by one become widths with the help of a spare query. It scores every key
// alike, and takes those that are left at the lower bound.
#pragma once

#include <optional>

#include "balance/proposal.hpp"

namespace maskopt::balancing {

/// Nothing unless the problem is wide and feasible, and every key's bounds are equal or every
/// key's lie one apart.
std::optional<Proposal> solve_transposed(const Problem& problem);

}  // namespace maskopt::balancing
