// Where every row takes one key, or every key serves one row, no flow could use a pair twice. The
// problem is then one of transport, whose paths, auction and sorting are made for it.
#pragma once

#include <optional>

#include "balance/proposal.hpp"

namespace maskopt::balancing {

/// Nothing unless the problem is such, with fixed loads and sides of like length, and is feasible.
std::optional<Proposal> solve_as_transport(const Problem& problem);

}  // namespace maskopt::balancing
