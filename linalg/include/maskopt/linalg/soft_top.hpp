// A smooth stand-in for "the best few of a row", in SIMD.
#pragma once

#include <cmath>

#include "maskopt/linalg/scan.hpp"

namespace maskopt::linalg {

/// A hit's share is the logistic function of 4 × (value − level), so its slope is at most 1. It is
/// stretched by `tail` at both ends and clipped, which makes it 0 or 1 beyond `reach`.
struct Softness {
  explicit Softness(float stretch) : tail(stretch), reach(std::log(1 + 1 / stretch) / 4) {}

  float tail;
  float reach;
};

/// Shares out an amount among the hits of one row at a time.
class SoftTop {
 public:
  SoftTop(Index capacity, Softness shape)
      : softness(shape),
        shares(capacity + Hits::kPadding),
        slopes(shares.size()),
        moments(shares.size()) {}

  /// Finds the level at which the shares sum to `amount`, starting from 0. If the hits cannot hold
  /// that much, all are full.
  void fill(Hits& hits, float amount);

  /// Adds each hit's share, slope × `slope_factor` and moment to sums[4 × position] and on.
  void scatter(const Hits& hits, float slope_factor, float* sums) const;

  /// Keeps each hit with the chance slope × rate, judged by `noise`. A kept hit's value becomes its
  /// slope over that chance.
  void sample(Hits& hits, float rate, const float* noise) const;

  Softness softness;
  float level = 0;
  float centre = 0;  ///< Of the slopes, measured from the level.
  float slope_sum = 0;
  float slope_squares = 0;
  Buffer<float> shares;
  Buffer<float> slopes;
  /// Each slope times its value's distance from the slopes' centre: how fast the share grows as all
  /// values are scaled up, with the amount held.
  Buffer<float> moments;
};

}  // namespace maskopt::linalg
