// Checks of a balanced mask that know nothing of how it was found.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "maskopt/maskopt.hpp"

namespace maskopt::oracle {

constexpr double kForbidden = -std::numeric_limits<double>::infinity();

struct Instance {
  Eigen::MatrixXd scores;
  std::vector<int> width;
  std::vector<int> min_load;
  std::vector<int> max_load;

  [[nodiscard]] BalanceOptions options() const {
    return {.width = width, .min_load = min_load, .max_load = max_load};
  }
};

/// The best total score over all masks, from `row` on, or -inf if there is none.
inline double brute_force(const Instance& instance, Index row, std::vector<int> loads) {
  const auto keys = static_cast<unsigned>(loads.size());
  if (row == instance.scores.rows()) {
    return std::ranges::equal(loads, instance.min_load, std::greater_equal<>()) ? 0 : kForbidden;
  }
  double best = kForbidden;
  for (unsigned subset = 0; subset < 1U << keys; ++subset) {
    if (std::popcount(subset) != instance.width[row]) continue;
    double score = 0;
    std::vector<int> next = loads;
    for (unsigned j = 0; j < keys; ++j) {
      if (((subset >> j) & 1U) == 0) continue;
      score += ++next[j] > instance.max_load[j] ? kForbidden : instance.scores(row, j);
    }
    if (score > kForbidden) best = std::max(best, score + brute_force(instance, row + 1, next));
  }
  return best;
}

/// Checks the degrees, and that weak duality at the result's prices leaves no gap. Returns the
/// gap that "optimal" allows.
inline double check_optimal(const Instance& instance, const BalanceResult& result) {
  REQUIRE(to_string(result.status) == "optimal");
  const auto& prices = result.key_prices;
  std::vector<int> loads(prices.size());
  std::vector<double> chosen;
  double gap = 0;
  for (Index i = 0; i < instance.scores.rows(); ++i) {
    const auto keys = result.mask.row(i);
    REQUIRE(std::ssize(keys) == instance.width[i]);
    REQUIRE(std::ranges::adjacent_find(keys, std::greater_equal<>()) == keys.end());
    std::vector<double> all(prices.size());
    for (Index j = 0; j < std::ssize(all); ++j) all[j] = instance.scores(i, j) - prices[j];
    std::vector<double> own;
    for (const Index j : keys) {
      own.push_back(all[j]);
      chosen.push_back(instance.scores(i, j));
      ++loads[j];
    }
    std::ranges::sort(own, std::greater<>());
    std::ranges::partial_sort(all, all.begin() + std::ssize(own), std::greater<>());
    for (std::size_t k = 0; k < own.size(); ++k) gap += all[k] - own[k];
  }
  REQUIRE(std::ranges::equal(loads, instance.min_load, std::greater_equal<>()));
  REQUIRE(std::ranges::equal(loads, instance.max_load, std::less_equal<>()));
  for (std::size_t j = 0; j < prices.size(); ++j) {
    gap += prices[j] * ((prices[j] > 0 ? instance.max_load : instance.min_load)[j] - loads[j]);
  }
  if (chosen.empty()) return 0;
  const auto [lowest, highest] = std::ranges::minmax(chosen);
  const double allowed = static_cast<double>(chosen.size()) *
                         (1e-9 * (highest - lowest) + 1e-14 * std::max(-lowest, highest));
  CHECK(gap <= allowed);
  CHECK(std::abs(result.objective - std::reduce(chosen.begin(), chosen.end(), 0.0L)) <= allowed);
  CHECK(result.bound >= result.objective);
  return allowed;
}

/// Counts need and room afresh, as `Infeasibility` defines them.
inline void check_infeasible(const Instance& instance, const BalanceResult& result) {
  REQUIRE(result.infeasibility.has_value());
  const Infeasibility proof = result.infeasibility.value_or(Infeasibility{});
  const bool rows_short = proof.short_side == Infeasibility::Side::rows;
  std::int64_t widths = 0;
  std::int64_t loads = 0;
  std::int64_t crossing = 0;
  for (const Index i : proof.rows) widths += instance.width[i];
  for (const Index j : proof.keys) loads += (rows_short ? instance.max_load : instance.min_load)[j];
  for (Index i = 0; i < instance.scores.rows(); ++i) {
    if (std::ranges::binary_search(proof.rows, i) != rows_short) continue;
    for (Index j = 0; j < instance.scores.cols(); ++j) {
      const bool across = std::ranges::binary_search(proof.keys, j) != rows_short;
      if (across && instance.scores(i, j) > kForbidden) ++crossing;
    }
  }
  CHECK(proof.need == (rows_short ? widths : loads));
  CHECK(proof.room == (rows_short ? loads : widths) + crossing);
  CHECK(proof.need > proof.room);
}

}  // namespace maskopt::oracle
