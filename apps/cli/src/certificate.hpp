// An independent check that a mask is optimal. For any prices p, no mask scores more than
//
//   Σ_i (the best width[i] values of score[i][j] − p[j]) + Σ_j p[j] × (p[j] > 0 ? max : min load).
//
// That bound less the mask's score is summed here from terms that are each at least 0: what a row
// would gain by swapping keys, and each price times its key's distance from the bound it belongs
// to.
#pragma once

#include <span>
#include <string>

#include "balance_problem.hpp"

namespace maskopt::cli {

struct Certificate {
  /// The first way in which the mask breaks the constraints. If set, the rest means nothing.
  std::string violation;
  double objective = 0;
  double gap = 0;
  /// The largest gap that counts as optimal.
  double tolerance = 0;
  Index min_load = 0;
  Index max_load = 0;
};

/// Checks one item. `mask`, with sorted rows, and the finite `prices` are those of the whole batch.
/// Throws std::invalid_argument for scores that the solver would refuse.
Certificate check_item(const BalanceProblem& problem, std::int64_t item, const Pattern& mask,
                       std::span<const double> prices, const io::ReadOptions& options);

}  // namespace maskopt::cli
