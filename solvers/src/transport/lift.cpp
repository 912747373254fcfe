#include "transport/lift.hpp"

#include <algorithm>
#include <numeric>

#include "transport/tree_order.hpp"

namespace maskopt::transporting {
namespace {

// Halves each side of an image, and makes a coarse level a quarter of the work.
constexpr Index kGroupSize = 4;

Pattern list_members(const std::vector<Index>& of) {
  const Index count = of.empty() ? 0 : std::ranges::max(of) + 1;
  const auto size = static_cast<Index>(of.size());
  Pattern members{count, size, std::vector<Offset>(count + 1), std::vector<Index>(size)};
  for (const Index group : of) ++members.row_start[group + 1];
  std::partial_sum(members.row_start.begin(), members.row_start.end(), members.row_start.begin());
  std::vector<Offset> next = members.row_start;
  for (Index k = 0; k < size; ++k) members.columns[next[of[k]]++] = k;
  return members;
}

/// The least, rather than the mean, since one stand-in for a forbidden pair would swamp that.
Scores least_costs(const RowCosts& costs, const Grouping& grouping, const Team& team) {
  const Index rows = grouping.rows.members.rows;
  const Index cols = grouping.cols.members.rows;
  std::vector<Index> edge_rows;
  std::vector<Index> edge_cols;
  std::vector<double> edge_costs;
  std::vector<double> least(cols, kInfinity);
  for (Index group = 0; group < rows; ++group) {
    team.poll();
    costs.source->visit(grouping.rows.members.row(group), [&](Index, const linalg::Row& row) {
      for (Index at = 0; at < row.length; ++at) {
        if (std::isinf(row.value(at))) continue;
        const Index other = grouping.cols.of[row.column(at)];
        if (least[other] == kInfinity) edge_cols.push_back(other);
        least[other] = std::min(least[other], costs.sign * row.value(at));
      }
    });
    edge_rows.resize(edge_cols.size(), group);
    while (edge_costs.size() < edge_cols.size()) {
      edge_costs.push_back(std::exchange(least[edge_cols[edge_costs.size()]], kInfinity));
    }
  }
  return Scores::from_edges(rows, cols, edge_rows, edge_cols, edge_costs);
}

}  // namespace

Groups::Groups(Index size) : of(size) {
  for (Index k = 0; k < size; ++k) of[k] = k / kGroupSize;
  members = list_members(of);
}

Groups::Groups(const Table& vectors, const Team& team) : of(vectors.rows()) {
  const std::vector<Index> order = tree_order(vectors, indices(0, std::ssize(of)), team);
  for (Index k = 0; k < std::ssize(of); ++k) of[order[k]] = k / kGroupSize;
  members = list_members(of);
}

Groups::Groups(std::span<const std::int64_t> labels) {
  std::vector<std::int64_t> distinct(labels.begin(), labels.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (const std::int64_t label : labels) {
    of.push_back(static_cast<Index>(std::ranges::lower_bound(distinct, label) - distinct.begin()));
  }
  members = list_members(of);
}

VectorXd Groups::sum(const VectorXd& mass) const {
  VectorXd sums = VectorXd::Zero(members.rows);
  for (Index k = 0; k < mass.size(); ++k) sums[of[k]] += mass[k];
  return sums;
}

Table Groups::centres(const Table& vectors, const VectorXd& mass) const {
  const VectorXd sums = sum(mass);
  Table centres = Table::Zero(members.rows, vectors.cols());
  for (Index k = 0; k < mass.size(); ++k) {
    if (sums[of[k]] > 0) {
      centres.row(of[k]) += mass[k] / sums[of[k]] * vectors.row(k);
    } else {
      centres.row(of[k]) = vectors.row(k);
    }
  }
  return centres;
}

std::optional<Scores::Factors> vectors_of(const Costs& costs) {
  if (const auto* points = std::get_if<Points>(&costs)) {
    return Scores::Factors{points->sources, points->targets};
  }
  const auto* factors = std::get_if<Scores::Factors>(&std::get<Scores>(costs).storage());
  return factors == nullptr ? std::nullopt : std::optional(*factors);
}

Costs coarse_costs(const Costs& costs, const RowCosts& rows, const Grouping& grouping,
                   const Masses& masses, Table& sources, Table& targets, const Team& team) {
  const std::optional<Scores::Factors> vectors = vectors_of(costs);
  if (!vectors) return least_costs(rows, grouping, team);
  sources = grouping.rows.centres(to_table(vectors->queries), masses.source);
  targets = grouping.cols.centres(to_table(vectors->keys), masses.target);
  if (const auto* points = std::get_if<Points>(&costs)) {
    return Points{view_of(sources), view_of(targets), points->metric};
  }
  return Scores::from_factors(sources, targets);
}

Edges lift_edges(const Edges& coarse, const Grouping& grouping, const Masses& masses,
                 const Pairs& pairs, const Team& team) {
  // Larger groups would make the lifted edges a dense matrix. Their duals are still lifted.
  constexpr std::size_t kLargestLifted = 64;
  // A coarse edge with less of its capacity than this is what the barrier left.
  constexpr double kLiftedShare = 0.0111;
  const VectorXd row_sums = grouping.rows.sum(masses.source);
  const VectorXd column_sums = grouping.cols.sum(masses.target);
  const auto rows = static_cast<Index>(masses.source.size());
  const auto fill = [&](Index first, Index last, Edges& out) {
    std::vector<Edge> row;
    for (Index i = first; i < last; ++i) {
      row.clear();
      const Index group = grouping.rows.of[i];
      coarse.for_each(group, group + 1, [&](Index /*group*/, Index other, Offset e) {
        const auto members = grouping.cols.members.row(other);
        if (coarse.mass[e] <= kLiftedShare * std::min(row_sums[group], column_sums[other]) ||
            members.size() > kLargestLifted) {
          return;
        }
        for (const Index j : members) {
          const double share =
              masses.source[i] / row_sums[group] * (masses.target[j] / column_sums[other]);
          if (share > 0) row.push_back({j, 0, share * coarse.mass[e]});
        }
      });
      out.add_row(row);
    }
  };
  const auto blocks = linalg::Blocks::split(rows, Offset{rows} * kLargestLifted, 0);
  return pairs.with_costs(build_edges(blocks, masses.target.size(), team, fill), team);
}

VectorXd lift_potentials(const Iterate& coarse, const Table& coarse_sources, const Table& targets,
                         Metric metric, const Groups& cols, const VectorXd& mass) {
  VectorXd g = VectorXd::Constant(mass.size(), kInfinity);
  coarse.edges.for_each([&](Index row, Index group, Offset /*e*/) {
    for (const Index j : cols.members.row(group)) {
      const double cost = distance(metric, coarse_sources.row(row) - targets.row(j));
      g[j] = std::min(g[j], cost - coarse.duals.f[row]);
    }
  });
  for (Index j = 0; j < g.size(); ++j) {
    if (g[j] == kInfinity) g[j] = coarse.duals.g[cols.of[j]];
    if (mass[j] == 0) g[j] = -kInfinity;
  }
  return g;
}

}  // namespace maskopt::transporting
