#include "maskopt/graph/forest.hpp"

#include <bit>
#include <boost/pending/disjoint_sets.hpp>
#include <cstdint>
#include <numeric>

namespace maskopt::graph {
namespace {

// A float's exponent and three more bits. One counting sort on them replaces the heap of Boost's
// own Kruskal, which would cost more than the linear solve that the forest serves.
constexpr unsigned kDroppedBits = 20;
constexpr unsigned kRanks = 1U << (31 - kDroppedBits);

unsigned rank_of(float weight) {
  return kRanks - 1 - (std::bit_cast<std::uint32_t>(weight) >> kDroppedBits);
}

struct Link {
  Index row;
  Index place;  ///< Within the row.
};

std::vector<Link> heaviest_first(const PatternView& pattern, std::span<const float> weights) {
  std::vector<Offset> next(kRanks + 1);
  for (const float weight : weights) {
    if (weight > 0) ++next[rank_of(weight) + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Link> links(next.back());
  for (Index i = 0; i < pattern.rows; ++i) {
    const Offset first = pattern.row_start[i];
    for (Offset e = first; e < pattern.row_start[i + 1]; ++e) {
      if (weights[e] > 0) links[next[rank_of(weights[e])]++] = {i, static_cast<Index>(e - first)};
    }
  }
  return links;
}

}  // namespace

std::vector<Branch> heaviest_forest(const PatternView& pattern, std::span<const float> weights) {
  const Index nodes = pattern.rows + pattern.cols;
  std::vector<Index> ranks(nodes);
  std::vector<Index> leaders(nodes);
  std::iota(leaders.begin(), leaders.end(), 0);
  boost::disjoint_sets<Index*, Index*, boost::find_with_path_halving> sets(ranks.data(),
                                                                           leaders.data());
  // A node keeps the exclusive or of its neighbours and edges, which a leaf can read off.
  struct Ends {
    Index degree = 0;
    Index neighbours = 0;
    Offset edges = 0;
    void toggle(Index change, Index neighbour, Offset edge) {
      degree += change;
      neighbours ^= neighbour;
      edges ^= edge;
    }
  };
  std::vector<Ends> ends(nodes);
  Index joined = 0;
  for (const auto [row, place] : heaviest_first(pattern, weights)) {
    const Offset edge = pattern.row_start[row] + place;
    const Index column = pattern.rows + pattern.columns[edge];
    const Index first = sets.find_set(row);
    const Index second = sets.find_set(column);
    if (first == second) continue;
    sets.link(first, second);
    ends[row].toggle(1, column, edge);
    ends[column].toggle(1, row, edge);
    if (++joined == nodes - 1) break;
  }

  // Peeling whole layers of leaves roots each tree at its centre, and keeps dependent branches
  // apart.
  std::vector<Index> leaves;
  leaves.reserve(nodes);
  for (Index node = 0; node < nodes; ++node) {
    if (ends[node].degree == 1) leaves.push_back(node);
  }
  std::vector<Branch> forest;
  forest.reserve(joined);
  for (std::size_t next = 0; next < leaves.size(); ++next) {
    const Index leaf = leaves[next];
    const auto [degree, parent, edge] = ends[leaf];
    if (degree == 0) continue;
    forest.push_back({leaf, parent, edge});
    ends[parent].toggle(-1, leaf, edge);
    if (ends[parent].degree == 1) leaves.push_back(parent);
  }
  return forest;
}

}  // namespace maskopt::graph
