#pragma once

#include <vector>

#include "balance/estimate.hpp"
#include "maskopt/linalg/soft_top.hpp"

namespace maskopt::balancing {

struct LostKey {
  Index key;
  float load;  ///< That it should have.
};

/// Sets each key's price so that it has about its load under the present thresholds. Unlike a
/// Newton step this is a quantile of the key's own scores, so it works from any distance.
void sweep_keys(const linalg::Source& source, const std::vector<LostKey>& lost,
                linalg::Softness softness, Estimate& estimate);

}  // namespace maskopt::balancing
