#pragma once

#include <optional>
#include <vector>

#include "balance/candidates.hpp"

namespace maskopt::balancing {

/// Reads off the mask, recounts its degrees and bounds the optimum by the prices. Returns nothing
/// unless all of that amounts to "optimal".
std::optional<BalanceResult> certify(const Problem& problem, Candidates& candidates,
                                     const std::vector<double>& prices);

}  // namespace maskopt::balancing
