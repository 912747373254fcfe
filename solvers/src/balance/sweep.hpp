#pragma once

#include <vector>

#include "balance/estimate.hpp"

namespace maskopt::balancing {

struct LostKey {
  Index key;
  float load;  ///< That it should have.
  int sign;    ///< That its price must keep, or 0.
};

/// Sets each key's price so that it has about its load under the present thresholds. Unlike a
/// Newton step this is a quantile of the key's own scores, so it works from any distance.
/// Only `rows` take part; a rough sweep reads just enough of them to get each load to a third.
void sweep_keys(const linalg::Source& source, std::vector<Index> rows, bool rough,
                const std::vector<LostKey>& lost, Estimate& estimate);

}  // namespace maskopt::balancing
