// Approximate key prices, from Newton's method on a smoothed dual. Only speed depends on them.
#pragma once

#include <vector>

#include "balance/problem.hpp"
#include "maskopt/linalg/soft_top.hpp"

namespace maskopt::balancing {

/// Prices stay below this, so that sums of them are finite.
constexpr double kLargestPrice = 1e290;

/// A point on the path of smoothed solutions. A pair's share of an edge is
/// about logistic(4 × (score − price − threshold) / band).
struct Estimate {
  std::vector<double> prices;
  std::vector<double> thresholds;
  /// The width, in units of score, of the band in which pairs are undecided.
  double band = 1;
  /// The first band for the bulk of the scores. Pairs that stay in a wider one need not be tied.
  double bulk_band = 1;
  /// The band and thresholds are guesses that no evaluation has confirmed.
  bool guessed = true;
  /// Ties keep the band full at any width, so the path ends with many pairs undecided.
  bool tied = false;
  linalg::Softness softness{0.01F};
  /// The load that each key loses for each band that its price rises, when last evaluated.
  std::vector<float> key_stiffness;
  /// Uniform in [0, 1). Each row reads its own stretch of it.
  std::vector<float> noise;
  std::size_t noise_stretches = 1;  ///< A power of two.
  /// The usual distance between a key's reduced scores near zero, or 0 before any evaluation.
  std::vector<double> key_spacing;

  /// Whether float32 arithmetic is too coarse for this band.
  [[nodiscard]] bool needs_float64() const;
  /// Whether so many keys have no pair in the band that they must be on a far larger scale.
  [[nodiscard]] bool uneven() const;
  /// Gives row i's reduced scores in units of the band.
  [[nodiscard]] linalg::Reduction reduction(Index i, bool precise) const;
  [[nodiscard]] const float* noise_of(Index i) const;
};

/// The warm start or zero prices, with a band that suits the scale of the scores.
Estimate starting_point(const Problem& problem);

/// Zero prices, for the core to start from without an estimate. `scale` is that of the scores.
Estimate zero_prices(const Problem& problem, double scale);

/// Sets the band and guesses the thresholds from a few rows, under the present prices.
void measure_scale(const Problem& problem, Estimate& estimate);

/// The first band for scores whose scale is that of what `measure_scale` took for outliers, or 0 if
/// there are none.
double outlying_scale(const Problem& problem, const Estimate& estimate);

/// Follows the path until the band holds a few pairs for each key.
Estimate estimate_prices(const Problem& problem);

Degrees<float> real_degrees(const Problem& problem);

/// For a sample that holds this share of the key's pairs.
void scale_loads(Degrees<float>& degrees, Index key, double share);

/// How many keys can have an edge at once.
double busy_keys(const Problem& problem);

/// Busy keys for each query, from 1 to a few. Each key of a wide problem has few pairs, and costs
/// the core a node, so its last band is narrower and its lists are shallower.
double wideness(const Problem& problem);

/// A vector of doubles, for Eigen's arithmetic.
template <class Vector>
auto as_array(Vector& values) {
  return Eigen::ArrayXd::Map(values.data(), std::ssize(values));
}

/// The middle value, or 0 if there is none.
double median(std::vector<double> values);

}  // namespace maskopt::balancing
