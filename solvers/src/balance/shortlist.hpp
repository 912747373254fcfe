#pragma once

#include "balance/path.hpp"

namespace maskopt::balancing {

/// Makes one pass to list each row's best few hundred pairs, and follows the leg on those alone.
Arrival follow_shortlist(const Problem& problem, Leg leg, Estimate& estimate);

}  // namespace maskopt::balancing
