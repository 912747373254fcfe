#pragma once

#include "balance/problem.hpp"

namespace maskopt::balancing {

/// Solves one item. The result's trace, counters and time are left to the caller.
BalanceResult solve(Problem& problem);

}  // namespace maskopt::balancing
