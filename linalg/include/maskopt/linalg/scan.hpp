// The SIMD passes over one row of scores. The widest instructions are chosen at run time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "maskopt/linalg/buffer.hpp"
#include "maskopt/linalg/source.hpp"

namespace maskopt::linalg {

/// The entries of a row that a scan kept, in the row's order.
struct Hits {
  /// Kernels write whole vectors, so they need this much room past the last entry.
  static constexpr Index kPadding = 64;

  explicit Hits(Index capacity) : values(capacity + kPadding), positions(capacity + kPadding) {}

  Buffer<float> values;
  Buffer<Index> positions;
  Index count = 0;
};

/// A price for each column, in both precisions.
struct Prices {
  explicit Prices(std::span<const double> prices)
      : wide(prices), narrow(prices.begin(), prices.end()) {}

  std::span<const double> wide;
  Buffer<float> narrow;
};

/// Defines the reduced score (score − price − threshold) × scale + jitter × noise[column].
struct Reduction {
  double threshold = 0;
  double scale = 1;
  /// Subtracts in float64 even when the scores are float32, at about twice the cost.
  bool precise = false;
  float jitter = 0;
  const float* noise = nullptr;
};

/// Keeps the entries whose reduced score is above `cutoff`. Forbidden pairs are never kept.
void scan(const Row& row, const Prices& prices, const Reduction& reduction, float cutoff,
          Hits& hits);

struct RowSummary {
  double largest;  ///< -inf if no pair is allowed.
  double smallest;  ///< Of the allowed scores.
  Index allowed;
  bool valid;  ///< False if the row holds NaN or +inf.
};

RowSummary summarise(const Row& row);

/// The row with -inf wherever allowed[column] is zero. `scratch` has room for the row.
Row forbid(const Row& row, const std::uint8_t* allowed, void* scratch);

/// The level at which Σ clip(½ + value − level, 0, 1) = amount, sought from 0. If the hits cannot
/// hold that much, a level at which all are full.
float water_level(Hits& hits, float amount);

/// Sorts hits by their share clip(½ + value − level, 0, 1). The positions with a share of 1 go to
/// `full`; those strictly between 0 and 1 stay in `hits`, with their shares as values.
void split_at_level(Hits& hits, float level, Hits& full);

}  // namespace maskopt::linalg
