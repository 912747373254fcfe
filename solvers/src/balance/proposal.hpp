// A mask and its prices, found by solving the problem in another form.
#pragma once

#include <vector>

#include "balance/problem.hpp"

namespace maskopt::balancing {

/// A mask, and prices at which it should be optimal. Nothing about it is trusted until it is
/// proven.
struct Proposal {
  Pattern mask;
  std::vector<double> scores;  ///< The exact score of each edge.
  std::vector<double> prices;
  /// How far rounding may have parted tied values.
  double slack = 0;
};

bool meets_degrees(const Problem& problem, const Pattern& mask);

/// Sorts each row of the mask and finds its exact scores, in a source that holds every pair.
/// Returns false if a pair is forbidden.
bool find_scores(const Problem& problem, Proposal& proposal);

/// Sets the slack for a mask that another exact solver has found.
void allow_for_rounding(Proposal& proposal);

}  // namespace maskopt::balancing
