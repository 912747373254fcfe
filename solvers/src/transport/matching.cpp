#include "transport/matching.hpp"

#include <algorithm>
#include <cmath>

#include "maskopt/graph/flow.hpp"

namespace maskopt::transporting {
namespace {

// The searches may look at each arc this often. Random graphs take a fifth of that.
constexpr double kEffort = 100;
// About this many pairs of a row are searched. The others are left to pricing.
constexpr Offset kPairsPerRow = 8;
constexpr int kSampledRows = 16;

/// Calls visit(column, cost less the row's and the column's least) on each pair of a row.
template <class Visit>
void for_each_reduced(const HeldRows& rows, Index i, const VectorXd& g, const Visit& visit) {
  const linalg::Row& row = rows[i];
  const double least = rows.costs().least[i];
  std::visit(
      [&](const auto* values) {
        for (Index at = 0; at < row.length; ++at) {
          const Index j = row.column(at);
          visit(j, rows.sign * values[at] - least - g[j]);
        }
      },
      row.values);
}

/// The reduced cost up to which the usual row has enough pairs.
double reach_of(const HeldRows& rows, const VectorXd& g) {
  const linalg::Blocks spread{rows.rows(), std::min(kSampledRows, rows.rows())};
  std::vector<double> sample;
  for (int k = 0; k < spread.count; ++k) {
    for_each_reduced(rows, spread.begin(k), g, [&](Index /*j*/, double reduced) {
      if (std::isfinite(reduced)) sample.push_back(reduced);
    });
  }
  const Offset wanted = kPairsPerRow * spread.count;
  if (wanted >= std::ssize(sample)) return std::numeric_limits<double>::max();
  std::ranges::nth_element(sample, sample.begin() + wanted);
  return sample[wanted];
}

}  // namespace

std::optional<Iterate> match(const RowCosts& costs, const Masses& masses, const Team& team) {
  const HeldRows rows(costs, masses, HeldRows::Layout::compressed, team);
  VectorXd g = rows.column_minima(team);
  const Index size = rows.rows();
  graph::Network network;
  network.nodes.resize(size, {.excess = 1});
  network.nodes.resize(2 * Offset{size}, {.excess = -1});
  network.arcs.resize(costs.allowed + 1);
  const double reach = reach_of(rows, g);
  graph::Network::Arc* next = network.arcs.data();
  for (Index i = 0; i < size; ++i) {
    for_each_reduced(rows, i, g, [&](Index j, double reduced) {
      *next = {i, size + j, reduced};
      next += static_cast<int>(reduced <= reach);
    });
  }
  network.arcs.resize(next - network.arcs.data());
  const graph::Flow flow = graph::shortest_paths(
      network, {kEffort * static_cast<double>(network.arcs.size())}, team.poller());
  if (flow.exhausted) return std::nullopt;

  std::vector<Lot> lots;
  for (std::size_t arc = 0; arc < flow.used.size(); ++arc) {
    const auto [row, column, cost] = network.arcs[arc];
    if (flow.used[arc] != 0) lots.push_back({row, column - size, masses.source[row]});
  }
  g -= Eigen::Map<const VectorXd>(flow.potential.data() + size, size);
  return rows.to_iterate(lots, std::move(g), team);
}

}  // namespace maskopt::transporting
