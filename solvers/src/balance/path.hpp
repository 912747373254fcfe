#pragma once

#include "balance/sweep.hpp"

namespace maskopt::balancing {

/// One stretch of the path of smoothed solutions, on one source.
struct Leg {
  const char* stage;
  /// It ends once prices are settled on a band with at most this many free edges.
  double free_edges;
  /// The shares of the item's work that are done at its start and at its end.
  double first_fraction;
  double last_fraction;
  /// How many edges may be left misplaced, at the end, at keys and clusters that are far off.
  double leftover = kInfinity;
  /// How far prices may move, in units of score, before the source no longer stands for the whole.
  double leash = kInfinity;
  /// Whether the source misjudges the balance between clusters, as a sample of rows does.
  bool local = false;
  /// The score that 1 stands for in the source and the estimate.
  double unit = 1;
};

struct Arrival {
  bool settled = false;
  /// The keys that had not caught up at the end.
  std::vector<LostKey> lagging;
};

/// Takes Newton steps on the prices, and narrows the band whenever a step is short.
Arrival follow_path(const Problem& problem, const linalg::Source& source,
                    const Degrees<float>& degrees, const Leg& leg, Estimate& estimate);

}  // namespace maskopt::balancing
