#pragma once

#include "balance/candidates.hpp"

namespace maskopt::balancing {

/// Puts into the core the few chosen and the few unchosen pairs of each row and of each key
/// that are nearest to turning. This takes a pass, but unlike a reach it needs no scale, so it
/// serves scores whose rows or keys differ in scale by orders of magnitude.
void admit_nearest(const Problem& problem, const std::vector<double>& prices, double band,
                   Candidates& candidates);

}  // namespace maskopt::balancing
