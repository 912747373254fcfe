#include "transport/density.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "maskopt/graph/cycles.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/linalg/random.hpp"
#include "transport/exact.hpp"
#include "transport/regularised.hpp"

namespace maskopt::transporting {
namespace {

using linalg::Row;
using linalg::ScaledRow;

// The full plan only ranks the pairs and weighs those left out, so it need not be finer than this.
constexpr double kRankingResidual = 1e-6;
// A first bar is read from so many rows, and so many masses of each.
constexpr Index kRowsForBar = 32;
constexpr Index kSampledMasses = 32;
// It aims to pass this many times the pairs that there is room for, as too few cost a second pass.
constexpr double kSurplus = 1.4;
// While the pairs are chosen, each is held about three times over.
constexpr double kBytesPerEdge = 64;

/// Orders pairs by mass. Those that agree to twelve bits fall at random, so that equal costs spread
/// the edges over all rows and columns whatever the rounding.
using Rank = std::uint64_t;
constexpr Rank kChance = (Rank{1} << 40U) - 1;

Rank rank_of(Index i, const Edge& edge) {
  const Rank rounded = (std::bit_cast<Rank>(edge.mass) + kChance / 2) & ~kChance;
  return rounded | (linalg::scramble((Offset{i} << 32) + edge.column) & kChance);
}

/// A mass below which every pair ranks lower than `rank`.
double mass_below(Rank rank) { return std::bit_cast<double>(rank - std::min(rank, 2 * kChance)); }

/// A mass that about this share of the pairs exceed.
double first_bar(const Problem& problem, const Regularised& full, double share) {
  std::vector<double> sample;
  const auto draw = [&](Index i, const Row& row, const ScaledRow& scaled) {
    const Row weights{scaled.weights};
    const Index stride = 1 + (row.length - 1) / kSampledMasses;
    for (Index at = i % stride; at < row.length; at += stride) {
      sample.push_back(scaled.factor * weights.value(at) * scaled.scaling[row.column(at)]);
    }
  };
  for (Index i = 0; i < problem.rows; i += 1 + (problem.rows - 1) / kRowsForBar) {
    full.visit(i, i + 1, draw);
  }
  const auto above = static_cast<Offset>(share * static_cast<double>(sample.size())) + kRowsForBar;
  if (above >= std::ssize(sample)) return 0;
  std::ranges::nth_element(sample, sample.begin() + above, std::greater());
  return mass_below(std::bit_cast<Rank>(sample[above]));
}

/// The heaviest pairs so far, in the order of the rows. It never holds much over twice its room.
class Heaviest {
 public:
  Heaviest(Index cols, Offset room) : edges_(cols), room_(room) {
    edges_.reserve(2 * room + cols);
    ranks_.reserve(2 * room + cols);
  }

  [[nodiscard]] double floor() const { return mass_below(bar_); }

  void begin_row(Index i) {
    while (edges_.rows() < i) edges_.end_row();
    if (edges_.size() > 2 * room_) trim();
  }

  void offer(const Edge& edge) {
    const Rank rank = rank_of(edges_.rows(), edge);
    if (rank <= bar_) return;
    edges_.add(edge);
    ranks_.push_back(rank);
  }

  Edges take(Index rows) {
    begin_row(rows);
    if (edges_.size() > room_) trim();
    return std::move(edges_);
  }

 private:
  void trim() {
    std::vector<Rank> order = ranks_;
    std::ranges::nth_element(order, order.begin() + room_, std::greater());
    bar_ = order[room_];
    edges_.keep_if([&](Offset e) { return ranks_[e] > bar_; });
    std::erase_if(ranks_, [&](Rank rank) { return rank <= bar_; });
  }

  Edges edges_;
  std::vector<Rank> ranks_;
  Offset room_;
  Rank bar_ = 0;
};

/// Up to `room` of the heaviest pairs above `bar` that are not `required`.
Edges heaviest_pairs(const Problem& problem, const RowCosts& costs, const Regularised& full,
                     const Edges& required, Offset room, double bar) {
  Heaviest best(problem.cols, room);
  std::vector<Index> columns(problem.cols);
  VectorXd masses(problem.cols);
  VectorXd sums = VectorXd::Zero(problem.cols);
  full.visit(0, problem.rows, [&](Index i, const Row& row, const ScaledRow& scaled) {
    best.begin_row(i);
    const double floor = std::max(bar, best.floor());
    const Index count =
        list_masses(row, scaled, floor, columns.data(), masses.data(), sums.data()).count;
    Offset next = required.begin(i);
    for (Index k = 0, at = 0; k < count; ++k) {
      const Index j = columns[k];
      while (next < required.end(i) && required[next].column < j) ++next;
      if (next < required.end(i) && required[next].column == j) continue;
      if (row.columns == nullptr) at = j;
      while (row.column(at) < j) ++at;
      best.offer({j, costs.sign * row.value(at), masses[k]});
    }
  });
  return best.take(problem.rows);
}

/// The pairs of `exact` and the heaviest others, `count` at most, with the full plan's masses.
Edges choose_pairs(const Problem& problem, const RowCosts& costs, const Regularised& full,
                   Edges exact, Offset count) {
  const TransportOptions& options = problem.options;
  exact.for_each([&](Index i, Index j, Offset e) {
    const double gain = (full.duals.f[i] + full.duals.g[j] - exact.cost[e]) / options.regulariser();
    exact.mass[e] = std::min(options.entropy > 0 ? std::exp(gain) : std::max(gain, 0.0),
                             problem.masses.source[i]);
  });
  const Offset pairs = costs.row_start.back();
  const Offset room = std::clamp<Offset>(count - exact.size(), 0, pairs);
  const double bar = first_bar(problem, full, kSurplus * static_cast<double>(count) / pairs);
  Edges others = heaviest_pairs(problem, costs, full, exact, room, bar);
  if (others.size() < room && bar > 0) {
    others = heaviest_pairs(problem, costs, full, exact, room, 0);
  }
  Edges kept = unite(exact, std::exchange(others, {}));
  // Pairs that no plan on these can use would drive the potentials apart without end.
  const auto usable = graph::usable_edges(kept.pattern.view(), exact.pattern.view());
  kept.keep_if([&](Offset e) { return usable[e] != 0; });
  return kept;
}

}  // namespace

TransportResult solve_capped(const Problem& problem, const RowCosts& costs) {
  const TransportOptions& options = problem.options;
  const double share = options.density * (static_cast<double>(problem.rows) * problem.cols);
  const auto count =
      std::max<Offset>(std::llrint(std::floor(share)), Offset{problem.rows} + problem.cols - 1);
  require_memory(kBytesPerEdge * std::min<double>(count, costs.allowed), "a plan of this density");
  Vertex exact = solve_exactly(problem, costs);
  Regularised full = maximise(problem, costs, problem.warm_start,
                              {.weight = options.regulariser(),
                               .tolerance = std::max(options.tolerance, kRankingResidual),
                               .exact = exact.duals.g});
  const Edges kept = choose_pairs(problem, costs, full, std::move(exact.plan), count);
  full.visit = nullptr;

  const Costs listed =
      Scores(Scores::Storage(Scores::Sparse{kept.pattern.view(), kept.cost.data()}));
  TransportResult result =
      solve_regularised(problem, RowCosts(listed, false, problem.team), full.duals.g);
  const double held = Eigen::Map<const VectorXd>(kept.mass.data(), kept.size()).sum();
  result.omitted_mass = std::max(0.0, problem.total - held);
  result.bound = std::min(dual_bound(problem, full), result.objective);
  result.status = Status::feasible;
  return result;
}

}  // namespace maskopt::transporting
