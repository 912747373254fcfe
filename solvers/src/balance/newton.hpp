#pragma once

#include "balance/estimate.hpp"

namespace maskopt::balancing {

/// One stretch of the path, on one source.
struct Leg {
  const char* stage;
  /// It ends once prices are settled on a band with at most this many free edges.
  double free_edges;
  /// How far a price may move, in units of score, before the source no longer stands for the whole.
  double leash = kInfinity;
  /// The shares of the item's work that are done at its start and at its end.
  double first_fraction = 0;
  double last_fraction = 0;
  /// Whether the band is only a guess, to be corrected by what the first evaluations show.
  bool first = false;
};

enum class Arrival { arrived, leashed, gave_up };

/// Takes damped Newton steps on the prices, and narrows the band whenever a step is short.
Arrival follow_path(const Problem& problem, const linalg::Source& source,
                    const Degrees<float>& degrees, const Leg& leg, Estimate& estimate);

}  // namespace maskopt::balancing
