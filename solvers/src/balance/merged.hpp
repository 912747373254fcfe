// Repeated tokens give equal rows and equal keys, whose ties no prices can break. With each kind
// merged into one node the flow is small, and can be dealt out again evenly.
#pragma once

#include <optional>
#include <vector>

#include "balance/problem.hpp"

namespace maskopt::balancing {

/// A mask with the right degrees, and prices at which it should be optimal. Rows and keys are taken
/// for equal by a hash, so it is still to be proven.
struct Proposal {
  Pattern mask;
  std::vector<double> scores;  ///< The exact score of each edge.
  std::vector<double> prices;
  /// How far apart a row's scores lie, or 1 if all are equal.
  double scale;
  /// How far rounding may have parted tied values.
  double slack;
};

/// Nothing unless there are few kinds of rows and keys, and their flow meets the degrees.
std::optional<Proposal> solve_merged(const Problem& problem);

}  // namespace maskopt::balancing
