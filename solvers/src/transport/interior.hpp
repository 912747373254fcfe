// The primal-dual interior-point method on the active edges.
#pragma once

#include "transport/problem.hpp"

namespace maskopt::transporting {

/// An approximate solution of one level.
struct Iterate {
  Edges edges;
  Duals duals;
  /// About the error of the duals, in units of cost. Above 0.
  double blur = 1;
  /// The blur that the level began with, which is about the slack of its farthest edges.
  double reach = 1;
};

/// Takes damped Newton steps from `iterate`, adding edges by pricing and pruning those that stay
/// empty, until the residuals and the gap are small enough for a lift or, on level 0, for pivots.
/// Edges that are judged empty are left with a mass of 0.
/// If `impatient`, the steps also end once they fall behind the usual pace. Returns whether the
/// marginals are near enough for pivots to finish soon.
bool follow_central_path(const Problem& problem, const Pairs& pairs, const Masses& masses,
                         int level, Iterate& iterate, bool impatient = false);

}  // namespace maskopt::transporting
