#pragma once

#include <vector>

#include "balance/candidates.hpp"

namespace maskopt::balancing {

enum class Proof {
  holds,
  coarse,  ///< It holds to the rounding of the prices, which is beyond that of the chosen scores.
  fails,
};

struct Certified {
  BalanceResult result;
  Proof proof = Proof::fails;
  double scale = 0;  ///< The spread of the chosen scores, or their size if they are all equal.
};

/// Reads off the mask, recounts its degrees and bounds the optimum by the prices.
Certified certify(const Problem& problem, Candidates& candidates,
                  const std::vector<double>& prices);

}  // namespace maskopt::balancing
