// First prices from a random part of the problem, where whole passes are dear.
#pragma once

#include "balance/estimate.hpp"

namespace maskopt::balancing {

/// For a tall problem: every key, and `count` of the rows.
void start_on_some_rows(const Problem& problem, Index count, Estimate& estimate);

/// For a large Q·Kᵀ: every row and key, and a few hundred pairs of each row.
void start_on_some_pairs(const Problem& problem, Estimate& estimate);

}  // namespace maskopt::balancing
