#include "balance/core_network.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace maskopt::balancing {
namespace {

/// One block's arcs. Its rows are numbered on from the keys, as if no block came before.
struct BlockArcs {
  linalg::Buffer<graph::Network::Arc> arcs;
  linalg::Buffer<std::uint8_t*> flags;
  std::vector<std::int64_t> row_excess;
  linalg::Buffer<Index> near;
  Offset count = 0;
};

/// Pairs within `beside` of the threshold come along if any other does, or those might lead
/// nowhere.
void add_row(const Candidates::Row& row, const double* prices, const double* reach,
             double threshold, double beside, Index node, Offset width, BlockArcs& part) {
  const Index* columns = row.columns.data();
  const double* scores = row.scores.data();
  std::uint8_t* flags = row.flags.data();
  const auto length = static_cast<Index>(row.columns.size());
  if (std::ssize(part.arcs) <= part.count + length) {
    part.arcs.resize(2 * (part.count + length) + 1);
    part.flags.resize(part.arcs.size());
    part.near.resize(part.arcs.size());
  }
  Index* near = part.near.data();
  Index count = 0;
  Offset chosen = 0;
  unsigned wanted = 0;
  for (Index k = 0; k < length; ++k) {
    const double distance = std::abs(scores[k] - prices[columns[k]] - threshold);
    const unsigned own = static_cast<unsigned>(distance < reach[columns[k]]) |
                         static_cast<unsigned>(flags[k] > Candidates::kChosen);
    wanted |= own;
    chosen += flags[k] & Candidates::kChosen;
    near[count] = k;
    count += static_cast<Index>(own | static_cast<unsigned>(distance < beside));
  }
  if (wanted == 0 || count < 2) return;

  part.row_excess.push_back(width - chosen);
  graph::Network::Arc* arc = part.arcs.data() + part.count;
  std::uint8_t** arc_flags = part.flags.data() + part.count;
  part.count += count;
  for (const Index k : std::span(near, count)) {
    // Arithmetic in place of a branch that would be mispredicted half the time.
    const Index j = columns[k];
    const Index in = flags[k] & Candidates::kChosen;
    const Index swap = in * (j - node);
    *arc++ = {node + swap, j - swap, (2 * in - 1) * (scores[k] - prices[j] - threshold)};
    flags[k] = in | Candidates::kInCore;
    *arc_flags++ = flags + k;
  }
}

}  // namespace

std::vector<graph::Network::Node> key_nodes(const Problem& problem, const std::vector<Index>& loads,
                                            const std::vector<double>& prices) {
  std::vector<graph::Network::Node> nodes(problem.keys());
  for (Index j = 0; j < problem.keys(); ++j) {
    const std::int64_t least = problem.degrees.min_load[j];
    const std::int64_t most = problem.degrees.max_load[j];
    const std::int64_t due = std::clamp<std::int64_t>(loads[j], prices[j] > 0 ? most : least,
                                                      prices[j] < 0 ? least : most);
    nodes[j] = {loads[j] - due, most - due, due - least, -prices[j]};
  }
  return nodes;
}

CoreNetwork build_network(const Problem& problem, Candidates& candidates,
                          const std::vector<double>& prices, const std::vector<double>& reach,
                          std::span<const double> thresholds) {
  const Index keys = problem.keys();
  const linalg::Blocks& blocks = candidates.blocks();
  std::vector<BlockArcs> parts(blocks.count);
  problem.team.run(blocks.count, [&](int b) {
    BlockArcs part;
    for (Index i = blocks.begin(b); i < blocks.end(b); ++i) {
      const Candidates::Margin& margin = candidates.margin(i);
      const double half_gap = margin.worst_chosen / 2 - margin.best_other / 2;
      const double threshold = thresholds.empty() ? margin.worst_chosen - half_gap : thresholds[i];
      if (!std::isfinite(threshold)) continue;
      add_row(candidates.row(b, i), prices.data(), reach.data(), threshold,
              thresholds.empty() ? 1.001 * half_gap : 0,
              keys + static_cast<Index>(part.row_excess.size()), problem.degrees.width[i], part);
    }
    parts[b] = std::move(part);
  });

  CoreNetwork core;
  auto& [nodes, arcs, capacities] = core.network;
  nodes = key_nodes(problem, candidates.loads(), prices);
  Offset total = 0;
  for (const BlockArcs& part : parts) total += part.count;
  if (total >= graph::kMostArcs)
    throw std::length_error("the exact core has grown past 2^30 pairs");
  arcs.resize(total);
  core.flags.reserve(total);
  auto next = arcs.begin();
  for (const BlockArcs& part : parts) {
    const Index shift = static_cast<Index>(nodes.size()) - keys;
    const auto renumber = [=](Index node) {
      return node + shift * static_cast<Index>(node >= keys);
    };
    for (const std::int64_t excess : part.row_excess) nodes.push_back({excess});
    for (const auto& [tail, head, cost] : std::span(part.arcs).first(part.count)) {
      *next++ = {renumber(tail), renumber(head), cost};
    }
    core.flags.insert(core.flags.end(), part.flags.begin(), part.flags.begin() + part.count);
  }
  return core;
}

}  // namespace maskopt::balancing
