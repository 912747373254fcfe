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

  [[nodiscard]] double objective(double penalty) const {
    return static_cast<double>(errors.back()) + penalty * terms.rectangles();
  }
};

struct TermLimits {
  int max_terms = 0;
  /// A rectangle must lower the squared error by more than this.
  double penalty = 0;
};

/// Cuts each run into aligned blocks of 2ᵏ segments, and packs the blocks into terms, largest
/// first. There is no fit if the residual would have too many entries to list.
std::optional<Fit> halving_terms(const Runs& mask, const TermLimits& limits, const Team& team);

/// Adds the term that lowers ‖R‖² + penalty × rectangles most, refits the others, and repeats.
/// Each `attempt` draws other starts.
Fit greedy_terms(const Twins& mask, const TermLimits& limits, int attempt, const Team& team);

inline void reserve_residual(BlockTerms& terms, Offset entries) {
  const auto lists = {&terms.residual_rows, &terms.residual_cols, &terms.residual_values};
  require_memory(static_cast<double>(entries * std::ssize(lists)) * sizeof(Index), "the residual");
  for (std::vector<Index>* list : lists) list->reserve(entries);
}

/// How many numbers the terms and their residual take to save.
Offset stored_numbers(const BlockTerms& terms);

}  // namespace maskopt::blocky
