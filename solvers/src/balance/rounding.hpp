#pragma once

#include <cstdint>
#include <vector>

#include "balance/estimate.hpp"
#include "maskopt/linalg/soft_top.hpp"

namespace maskopt::balancing {

/// Chooses among tied pairs, row after row, where no prices can.
///
/// Each pair is drawn with about its share as its chance, steered so that every key keeps close to
/// its smoothed load. A few drawn and undrawn pairs of each row and key form the core.
class Rounding {
 public:
  Rounding(const Problem& problem, const Estimate& estimate);

  /// Takes reduced scores, in bands. Drops the hits that are of no further use, and leaves the
  /// others' flags in `flags`.
  void draw(Index i, const linalg::Row& row, linalg::Hits& hits);

  std::vector<std::uint8_t> flags;

 private:
  /// Draws the row's pairs. Returns how many are chosen.
  Offset choose(Index count, const float* lots);
  /// Turns the undecided pairs whose keys can best bear it, until `missing` more are chosen.
  void mend_width(Index count, Offset missing);

  const Problem& problem_;
  const Estimate& estimate_;
  linalg::SoftTop top_;
  float active_share_;       ///< Of the rows, that give pairs to the core.
  std::vector<float> owed_;  ///< Each key's shares so far, less its chosen pairs.
  linalg::Buffer<Index> columns_;
  linalg::Buffer<float> chosen_;  ///< 0 or 1.
};

/// Whether the key has so few undecided pairs that it is treated as if there were no ties.
bool untied(const Estimate& estimate, Index key);

}  // namespace maskopt::balancing
