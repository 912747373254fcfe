#pragma once

#include <optional>
#include <vector>

#include "balance/candidates.hpp"
#include "maskopt/graph/flow.hpp"

namespace maskopt::balancing {

/// Called when a set of keys is too full, or too empty, and no swap within the core can help.
/// Puts the cheapest swaps across the set's border into the core, more of them at each `attempt`.
/// If no row has such a swap, the set proves the problem infeasible.
std::optional<Infeasibility> open_way_out(const Problem& problem, const std::vector<double>& prices,
                                          const graph::Flow& flow, double band, int attempt,
                                          Candidates& candidates);

}  // namespace maskopt::balancing
