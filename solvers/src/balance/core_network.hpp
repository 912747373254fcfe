#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "balance/candidates.hpp"
#include "maskopt/graph/flow.hpp"

namespace maskopt::balancing {

/// The residual network of the core. The keys are its first nodes; rows with core pairs follow.
/// A chosen pair is an arc from its key to its row, and any other an arc from its row to its key.
struct CoreNetwork {
  graph::Network network;
  std::vector<std::uint8_t*> flags;  ///< Of each arc's pair.
};

/// A key with a positive price must be full, and one with a negative price at its minimum. Returns
/// each key's load less what its price calls for, and its room to either bound.
std::vector<graph::Network::Node> key_nodes(const Problem& problem, const std::vector<Index>& loads,
                                            const std::vector<double>& prices);

/// Adds to the core the pairs that have just turned and those within their key's `reach` of a
/// threshold. Without `thresholds`, a row's lies midway between its chosen pairs and the others.
CoreNetwork build_network(const Problem& problem, Candidates& candidates,
                          const std::vector<double>& prices, const std::vector<double>& reach,
                          std::span<const double> thresholds = {});

}  // namespace maskopt::balancing
