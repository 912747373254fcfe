#pragma once

#include <span>

#include "balance/problem.hpp"

namespace maskopt::balancing {

/// Sets the result's objective from its mask, and its bound from its prices. `thresholds` guess
/// each row's last value at those prices, and `scale` that of the tails.
/// Returns the gap as a share of the way from a random mask's score to the bound, roughly.
double assess(const Problem& problem, std::span<const double> thresholds, double scale,
              BalanceResult& result);

/// The trace's bound: that of the prices, which are given in this unit, if it was asked for.
double traced_bound(const Problem& problem, const std::vector<double>& in_units, double unit = 1);

}  // namespace maskopt::balancing
