#include "transport/vertex.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "maskopt/graph/basis.hpp"

namespace maskopt::transporting {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// Pivots leave this share of the allowed gap, and so does pricing.
constexpr double kGapShare = 0.05;
// The penalty starts at this many blurs, so that most mass is placed by small changes of potential.
constexpr double kFirstPenalty = 1;
// A faster rise overshoots, and a slower one repeats the search.
constexpr double kPenaltyGrowth = 7.2;
// Potentials that move by more reaches than this call for new arcs.
constexpr double kPenaltyReach = 9;
// A row seldom needs more new arcs than this in one round.
constexpr int kOffered = 4;
// Mass that is still not placed after so many rounds of pricing may have nowhere to go.
constexpr int kTrustedRounds = 3;
// Potentials this far beyond the chosen costs would round away the gap that is allowed.
constexpr double kOutsized = 1e3;
// Mass below this share of both its ends is what rounding left over.
constexpr double kDust = 1e-14;

struct CostRange {
  explicit CostRange(const Edges& plan) {
    double least = kInfinity;
    double most = -kInfinity;
    for (Offset e = 0; e < plan.size(); ++e) {
      if (plan.mass[e] == 0) continue;
      least = std::min(least, plan.cost[e]);
      most = std::max(most, plan.cost[e]);
    }
    if (least > most) return;
    spread = most - least;
    size = std::max(-least, most);
  }
  [[nodiscard]] double tolerance() const { return kGapShare * kOptimal * spread + kEpsilon * size; }

  double spread = 0;
  double size = 0;
};

/// A basis whose costs are reduced by the starting duals, so that its potentials are small.
class Pivoter {
 public:
  Pivoter(const Masses& masses, const Units& units, const Iterate& start, const Team& team)
      : masses_(masses),
        units_(units),
        base_(start.duals),
        cost_(start.edges.cost),
        basis_(first_basis(start.edges, team)) {}

  graph::Basis& basis() { return basis_; }

  Offset offer(const Edges& edges) {
    const auto before = std::ssize(cost_);
    edges.for_each([&](Index i, Index j, Offset e) {
      if (basis_.offer({i, edges.rows() + j, edges.cost[e] - base_.f[i] - base_.g[j]})) {
        cost_.push_back(edges.cost[e]);
      }
    });
    return std::ssize(cost_) - before;
  }

  [[nodiscard]] Offset arcs() const { return std::ssize(cost_); }

  [[nodiscard]] Vertex vertex() const {
    const auto rows = static_cast<Index>(base_.f.size());
    const auto cols = static_cast<Index>(base_.g.size());
    std::vector<std::pair<Index, Edge>> list;
    list.reserve(rows + cols);
    for (const auto [number, units] : basis_.shipments()) {
      const Index i = basis_.arc(number).tail;
      const Index j = basis_.arc(number).head - rows;
      const double mass = units_.mass(units);
      if (mass <= kDust * std::min(masses_.source[i], masses_.target[j])) continue;
      list.emplace_back(i, Edge{j, cost_[number], mass});
    }
    Vertex vertex{sort_edges(rows, cols, list), base_};
    for (Index i = 0; i < rows; ++i) vertex.duals.f[i] += basis_.potential(i);
    for (Index j = 0; j < cols; ++j) vertex.duals.g[j] -= basis_.potential(rows + j);
    return vertex;
  }

 private:
  [[nodiscard]] graph::Basis first_basis(const Edges& edges, const Team& team) const {
    std::vector<double> reduced(edges.size());
    std::vector<std::int64_t> flow(edges.size());
    // Flows stay within the sources' masses, so that no sum of them overflows.
    std::vector<std::int64_t> excess = units_.source;
    edges.for_each([&](Index i, Index j, Offset e) {
      reduced[e] = edges.cost[e] - base_.f[i] - base_.g[j];
      if (!(edges.mass[e] > 0)) return;
      const double mass = std::min(edges.mass[e], masses_.source[i]);
      flow[e] = std::min(units_.count(mass), excess[i] + units_.source[i] / 2);
      excess[i] -= flow[e];
    });
    excess = units_.source;
    for (const std::int64_t demand : units_.target) excess.push_back(-demand);
    return {edges.pattern.view(), reduced, flow, std::move(excess), team.poller()};
  }

  const Masses& masses_;
  const Units& units_;
  Duals base_;
  std::vector<double> cost_;
  graph::Basis basis_;
};

}  // namespace

void complete(const Pairs& pairs, Duals& duals, const Team& team) {
  const VectorXd open = (duals.f.array() == -kInfinity).cast<double>();
  if (open.any()) {
    const Edges best = pairs.price({zero_potentials(open), duals.g}, {kInfinity, 1, true}, team);
    duals.f = (open.array() > 0).select(0.0, duals.f);
    best.for_each([&](Index i, Index j, Offset e) { duals.f[i] = best.cost[e] - duals.g[j]; });
  }
  if (duals.g.allFinite()) return;
  pairs.complete_columns(duals, team);
  duals.g = duals.g.array().isFinite().select(duals.g, 0.0);
}

Vertex pivot_and_price(const Problem& problem, const Pairs& pairs, const Masses& masses, int level,
                       Iterate start) {
  const Team& team = problem.team;
  const Units units(masses);
  const auto placed = [&](const graph::Basis& basis) {
    return basis.stranded() <= units.dust + std::llrint(problem.immovable * units.total);
  };
  const Index count = kOffered * row_share(masses);
  Pivoter pivoter(masses, units, start, team);
  graph::Basis& basis = pivoter.basis();
  double penalty = kFirstPenalty * start.blur;
  double tolerance = CostRange(start.edges).tolerance();
  const double reach = kPenaltyReach * start.reach;
  start = {};
  for (int round = 0;; ++round) {
    const std::int64_t pivots = basis.pivots();
    if (round >= kTrustedRounds && !placed(basis)) problem.require_feasible();
    // Past the reach of the arcs at hand, the penalty rises only once between pricings.
    while (!placed(basis)) {
      if (std::isinf(penalty)) {
        problem.require_feasible();
        if (placed(basis)) break;
        throw std::invalid_argument("the costs are too large to add up");
      }
      basis.optimise(penalty, std::min(tolerance, penalty), team.poller());
      penalty *= kPenaltyGrowth;
      if (penalty > reach) break;
    }
    if (placed(basis)) {
      basis.forgive();
      basis.optimise(0, tolerance, team.poller());
    }
    Vertex vertex = pivoter.vertex();
    Duals& duals = vertex.duals;
    const Edges violated = pairs.price(duals, {0, count, true}, team);
    const Offset added = pivoter.offer(violated);
    double gap = 0;
    violated.for_each([&](Index i, Index j, Offset e) {
      const double lower = std::min(duals.f[i], violated.cost[e] - duals.g[j]);
      gap += masses.source[i] * (std::exchange(duals.f[i], lower) - lower);
    });
    problem.record("pivot", std::ldexp(0.9, -2 * level),
                   {.level = static_cast<double>(level),
                    .active_edges = static_cast<double>(pivoter.arcs()),
                    .added = static_cast<double>(added),
                    .primal_residual = static_cast<double>(basis.stranded()) / units.total,
                    .gap = gap,
                    .pivots = static_cast<double>(basis.pivots() - pivots)});
    const double used = std::exchange(tolerance, CostRange(vertex.plan).tolerance());
    if (level > 0 && placed(basis)) return vertex;
    if (added == 0 && placed(basis) && used <= 2 * tolerance) return vertex;
  }
}

Vertex finish(const Problem& problem, const Pairs& pairs, const Masses& masses, Iterate start) {
  const double first_size = std::max(largest_finite(start.duals.f), largest_finite(start.duals.g));
  Vertex vertex = pivot_and_price(problem, pairs, masses, 0, std::move(start));
  CostRange range(vertex.plan);
  double size = std::max(first_size, largest_finite(vertex.duals.g));
  // Unused outliers or a warm start have swollen the potentials. Grow them anew from the plan, and
  // again if that plan's own costs prove outsized beside the next one's.
  while (size > kOutsized * range.size) {
    Duals duals{zero_potentials(masses.source), zero_potentials(masses.target)};
    vertex.plan.for_each([&](Index i, Index /*j*/, Offset e) { duals.f[i] = vertex.plan.cost[e]; });
    const double blur = std::max(range.spread, std::sqrt(std::numeric_limits<double>::min()));
    vertex = pivot_and_price(problem, pairs, masses, 0, {vertex.plan, duals, blur, blur});
    size = std::exchange(range, CostRange(vertex.plan)).size;
  }
  return vertex;
}

TransportResult certify(const Problem& problem, Vertex vertex) {
  const auto& [f, g] = vertex.duals;
  Edges& plan = vertex.plan;
  Masses unmet = problem.masses;
  long double objective = 0;
  double gap = 0;
  double size = 0;
  plan.for_each([&](Index i, Index j, Offset e) {
    unmet.source[i] -= plan.mass[e];
    unmet.target[j] -= plan.mass[e];
    objective += static_cast<long double>(plan.mass[e]) * plan.cost[e];
    gap += plan.mass[e] * (plan.cost[e] - vertex.duals.f[i] - vertex.duals.g[j]);
    size = std::max(size, std::abs(vertex.duals.f[i]) + std::abs(vertex.duals.g[j]));
  });
  TransportResult result;
  result.marginal_residual = (unmet.source.lpNorm<1>() + unmet.target.lpNorm<1>()) / problem.total;
  const double allowed = kOptimal * CostRange(plan).spread + 1024 * kEpsilon * size;
  if (!(result.marginal_residual <= kOptimal && gap <= allowed * problem.total)) {
    throw std::logic_error("the plan failed its own certificate");
  }
  result.objective = result.transport_cost = static_cast<double>(objective);
  result.bound = result.objective - std::max(gap, 0.0);
  result.f.assign(f.begin(), f.end());
  result.g.assign(g.begin(), g.end());
  result.plan = std::move(plan.pattern);
  result.mass = std::move(plan.mass);
  return result;
}

}  // namespace maskopt::transporting
