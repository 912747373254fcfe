#include "balance/clusters.hpp"

#include <algorithm>
#include <cmath>

#include "maskopt/graph/flow.hpp"
#include "maskopt/graph/forest.hpp"

namespace maskopt::balancing {
namespace {

// A flow between more pieces would cost several passes.
constexpr Index kMostPieces = 128;
// It is worth a pass when pieces as a whole miss this many edges, and this share of all misses.
constexpr double kLeastMiss = 16;
constexpr double kMissShare = 0.25;
// Pieces touch once a pair lies within this share of the shares' reach.
constexpr double kTouch = 0.9;
// A move of fewer bands is within reach of a Newton step.
constexpr double kLeastMove = 0.5;
// A distance of this many first bands may be that to a stand-in for "forbidden".
constexpr double kFarthestReal = 1e4;

struct Pieces {
  std::vector<Index> of_key;
  std::vector<std::int64_t> surplus;
  /// The one that holds the pinned keys, or else that with the most to give or take.
  Index anchor = 0;

  [[nodiscard]] Index count() const { return static_cast<Index>(surplus.size()); }
};

Pieces find_pieces(const SmoothedDual& dual, const Eigen::ArrayXd& surplus,
                   const Eigen::ArrayX<bool>& pinned) {
  const Index rows = dual.sample.rows;
  std::vector<Index> root = indices(0, rows + dual.sample.cols);
  const auto forest = graph::heaviest_forest(dual.sample.view(), dual.weights);
  std::for_each(forest.rbegin(), forest.rend(),
                [&](const graph::Branch& branch) { root[branch.node] = root[branch.parent]; });
  std::vector<Index> number(root.size(), -1);
  for (Index j = 0; j < surplus.size(); ++j) {
    if (pinned[j]) number[root[rows + j]] = 0;
  }
  Pieces pieces;
  std::vector<double> sums(pinned.any() ? 1 : 0);
  for (Index j = 0; j < surplus.size(); ++j) {
    Index& piece = number[root[rows + j]];
    if (piece < 0) {
      piece = static_cast<Index>(sums.size());
      sums.push_back(0);
    }
    pieces.of_key.push_back(piece);
    sums[piece] += surplus[j];
  }
  for (const double total : sums) pieces.surplus.push_back(std::llrint(total));
  if (!pinned.any()) as_array(sums).abs().maxCoeff(&pieces.anchor);
  pieces.surplus[pieces.anchor] -= sum(pieces.surplus);
  return pieces;
}

/// Entry (b, a) is how far piece a must rise against b before some row begins to leave it for b.
/// Notes for each row the piece that lies nearest its threshold.
Eigen::ArrayXXd measure_distances(const linalg::Source& source, const Pieces& pieces, double touch,
                                  const Estimate& estimate, const linalg::Team& team,
                                  std::vector<Index>& nearest) {
  const Index count = pieces.count();
  const auto blocks = linalg::Blocks::split(source.rows(), source.pairs(), count * count);
  std::vector<Eigen::ArrayXXd> parts(blocks.count);
  team.run(blocks.count, [&](int b) {
    parts[b].setConstant(count, count, kInfinity);
    Eigen::ArrayXd give(count);
    Eigen::ArrayXd take(count);
    source.visit_range(blocks.begin(b), blocks.end(b), [&](Index i, const linalg::Row& row) {
      team.poll();
      give.setConstant(kInfinity);
      take.setConstant(kInfinity);
      const auto read = [&](const auto* scores) {
        for (Index at = 0; at < row.length; ++at) {
          const Index j = row.column(at);
          const double value = scores[at] - estimate.prices[j] - estimate.thresholds[i];
          double& own_give = give[pieces.of_key[j]];
          double& own_take = take[pieces.of_key[j]];
          if (value > -touch) own_give = std::min(own_give, value - touch);
          if (value < touch) own_take = std::min(own_take, -value - touch);
        }
      };
      std::visit(read, row.values);
      give.min(take).minCoeff(&nearest[i]);
      for (Index a = 0; a < count; ++a) {
        if (give[a] == kInfinity) continue;
        parts[b].col(a) = parts[b].col(a).min(std::max(give[a], 0.0) + take.max(0));
      }
    });
  });
  for (const Eigen::ArrayXXd& part : parts) parts[0] = parts[0].min(part);
  return parts[0];
}

/// How far each piece's prices must rise, or nothing if some surplus has no way out.
std::optional<Eigen::ArrayXd> rises(const Pieces& pieces, const Eigen::ArrayXXd& distances,
                                    double band, double farthest) {
  graph::Network network;
  std::int64_t moved = 0;
  for (const std::int64_t surplus : pieces.surplus) {
    network.nodes.push_back({surplus});
    moved += std::abs(surplus);
  }
  double longest = band;
  for (Index a = 0; a < pieces.count(); ++a) {
    for (Index b = 0; b < pieces.count(); ++b) {
      if (a == b || !(distances(b, a) < farthest)) continue;
      network.arcs.push_back({a, b, distances(b, a)});
      longest = std::max(longest, distances(b, a));
    }
  }
  if (network.arcs.empty()) return std::nullopt;
  network.capacities.assign(network.arcs.size(), moved);
  const graph::Flow flow = graph::network_simplex(network, pieces.count() * longest);
  std::vector<std::int64_t> left = pieces.surplus;
  for (std::size_t arc = 0; arc < flow.units.size(); ++arc) {
    left[network.arcs[arc].tail] -= flow.units[arc];
    left[network.arcs[arc].head] += flow.units[arc];
  }
  if (std::ranges::any_of(left, [](std::int64_t units) { return units != 0; })) return std::nullopt;
  return as_array(flow.potential) - flow.potential[pieces.anchor];
}

}  // namespace

Joining join_clusters(const linalg::Source& source, const SmoothedDual& dual,
                      const Eigen::ArrayXd& surplus, const Eigen::ArrayX<bool>& pinned,
                      const linalg::Team& team, Estimate& estimate) {
  const Pieces pieces = find_pieces(dual, surplus, pinned);
  std::int64_t miss = 0;
  for (const std::int64_t own : pieces.surplus) miss += std::abs(own);
  if (pieces.count() > kMostPieces ||
      static_cast<double>(miss) < std::max(kLeastMiss, kMissShare * surplus.abs().sum())) {
    return Joining::needless;
  }
  std::vector<Index> nearest(source.rows());
  const double touch = kTouch * dual.softness.reach * estimate.band;
  const auto rise =
      rises(pieces, measure_distances(source, pieces, touch, estimate, team, nearest),
            estimate.band, std::min(kFarthestReal * estimate.bulk_band, kLargestPrice));
  if (!rise || rise->abs().maxCoeff() < kLeastMove * estimate.band) return Joining::futile;
  as_array(estimate.prices) += (*rise)(pieces.of_key);
  as_array(estimate.thresholds) -= (*rise)(nearest);
  return Joining::moved;
}

}  // namespace maskopt::balancing
