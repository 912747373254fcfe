#pragma once

#include <span>
#include <vector>

#include "maskopt/graph/pattern.hpp"

namespace maskopt::graph {

/// A link of a rooted forest on a bipartite graph, in which column j is node rows + j.
struct Branch {
  Index node;
  Index parent;
  Offset edge;
};

/// A maximum spanning forest of the edges with positive weight, taking weights within an eighth of
/// each other as equal. A node's branch comes after those of its children; roots have none.
std::vector<Branch> heaviest_forest(const PatternView& pattern, std::span<const float> weights);

}  // namespace maskopt::graph
