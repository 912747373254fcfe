// The searches for signed terms.
#pragma once

#include <optional>
#include <vector>

#include "blocky/mask.hpp"

namespace maskopt::blocky {

struct Fit {
  BlockTerms terms;
  /// The residual's squared norm and number of entries after 0, 1, 2, ... terms.
  std::vector<Offset> errors;
  std::vector<Offset> leftovers;
};

struct TermLimits {
  int max_terms = 0;
  /// A rectangle must lower the squared error by more than this.
  double penalty = 0;
};

/// Cuts each run into aligned blocks of 2ᵏ segments, and packs the blocks into terms, largest
/// first. There is no fit if the residual would have too many entries to list.
std::optional<Fit> halving_terms(const Runs& mask, const TermLimits& limits,
                                 const linalg::Team& team);

/// Adds the term that lowers ‖R‖² + penalty × rectangles most, refits the others, and repeats.
/// Each `attempt` draws other starts.
Fit greedy_terms(const Twins& mask, const TermLimits& limits, int attempt,
                 const linalg::Team& team);

/// How many numbers the terms and their residual take to save.
Offset stored_numbers(const BlockTerms& terms);

}  // namespace maskopt::blocky
