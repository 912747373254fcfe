#pragma once

#include "balance/path.hpp"

namespace maskopt::balancing {

/// Makes one pass to list each row's best few hundred pairs, and follows the leg on those alone.
/// Only a random one of every `stride` rows takes part. Returns false if prices have moved so far
/// that another list is called for.
bool follow_shortlist(const Problem& problem, Leg leg, Index stride, Estimate& estimate);

}  // namespace maskopt::balancing
