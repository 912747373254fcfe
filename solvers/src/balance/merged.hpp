// Repeated tokens give equal rows and equal keys, whose ties no prices can break. With each kind
// merged into one node the flow is small, and can be dealt out again evenly.
#pragma once

#include <optional>

#include "balance/proposal.hpp"

namespace maskopt::balancing {

/// Nothing unless there are few kinds of rows and keys, and their flow meets the degrees. They are
/// taken for equal by a hash.
std::optional<Proposal> solve_merged(const Problem& problem);

}  // namespace maskopt::balancing
