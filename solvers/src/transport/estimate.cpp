#include "transport/estimate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "transport/semi_dual.hpp"

namespace maskopt::transporting {
namespace {

// The sweeps cool between these shares of the costs' scale. More cost more than they save.
constexpr double kHottest = 0.222;
constexpr double kColdest = 0.0154;
constexpr int kSweeps = 5;
// Longer sweeps make up for their being so few.
constexpr double kOverRelaxation = 1.5;
// Candidates lie within this many of the last temperature.
constexpr double kBandInTemperatures = 6;
// Of a row's best so many, the best few of each row and of each column become active.
constexpr int kShortlist = 20;
constexpr int kPerRow = 4;
constexpr int kPerColumn = 5;
// Beside lifted edges, which already serve every column, rows alone choose.
constexpr int kLiftedPerRow = 6;

/// Marks the `count` edges of least reduced cost among `members`.
void mark_best(std::span<Offset> members, Offset count, const std::vector<double>& reduced,
               std::vector<std::uint8_t>& marks) {
  if (std::ssize(members) > count) {
    std::ranges::nth_element(members, members.begin() + count, {},
                             [&](Offset e) { return reduced[e]; });
    members = members.first(count);
  }
  for (const Offset e : members) marks[e] = 1;
}

/// Makes each row's least reduced cost 0, and returns them all.
std::vector<double> reduce(const Edges& edges, Duals& duals) {
  std::vector<double> reduced(edges.size());
  edges.for_each([&](Index i, Index j, Offset e) {
    reduced[e] = edges.cost[e] - duals.g[j];
    duals.f[i] = e == edges.begin(i) ? reduced[e] : std::min(duals.f[i], reduced[e]);
  });
  edges.for_each([&](Index i, Index /*j*/, Offset e) { reduced[e] -= duals.f[i]; });
  return reduced;
}

void keep_best_of_rows_and_columns(Edges& list, Duals& duals) {
  const Index rows = list.rows();
  const Index cols = list.pattern.cols;
  const std::vector<double> reduced = reduce(list, duals);
  std::vector<std::uint8_t> marks(list.size());
  std::vector<Offset> order(list.size());
  std::iota(order.begin(), order.end(), 0);
  for (Index i = 0; i < rows; ++i) {
    mark_best(std::span(order).subspan(list.begin(i), list.end(i) - list.begin(i)), kPerRow,
              reduced, marks);
  }
  const std::vector<Index> counts = column_counts(list.pattern.view());
  std::vector<Offset> next(cols);
  std::exclusive_scan(counts.begin(), counts.end(), next.begin(), Offset{0});
  list.for_each([&](Index /*i*/, Index j, Offset e) { order[next[j]++] = e; });
  for (Index j = 0; j < cols; ++j) {
    mark_best(std::span(order).subspan(next[j] - counts[j], counts[j]), kPerColumn, reduced, marks);
  }
  list.keep_if([&](Offset e) { return marks[e] != 0; });
}

}  // namespace

Estimate anneal(const Problem& problem, const RowCosts& costs, const Masses& masses, VectorXd g,
                bool trusted) {
  if (g.size() == 0) g = zero_potentials(masses.target);
  SemiDual dual(costs, masses, false, problem.team);
  const double cooling = std::pow(kColdest / kHottest, 1.0 / (kSweeps - 1));
  double temperature = 0;
  Evaluation at;
  for (int sweep = trusted ? kSweeps - 1 : 0; sweep < kSweeps; ++sweep) {
    temperature = costs.scale() * kHottest * std::pow(cooling, sweep);
    at = dual.evaluate(g, temperature, {.rough = true});
    problem.record("sweep", 0, {.primal_residual = at.residual});
    if (sweep + 1 == kSweeps) break;
    const double length = (sweep == 0 ? 1 : kOverRelaxation) * temperature;
    g += column_step(masses.target, at.column_sums, length);
  }
  // Costs beyond float32 leave nothing to go by.
  const auto usable = [](const VectorXd& potential, const VectorXd& mass) {
    return std::isfinite(weighted_sum(mass, potential));
  };
  if (!usable(at.least, masses.source) || !usable(g, masses.target)) {
    at.least = (masses.source.array() > 0).select(costs.least, -kInfinity);
    g = zero_potentials(masses.target);
  }
  return {{Edges(), {std::move(at.least), std::move(g)}, kBandInTemperatures * temperature},
          at.residual};
}

void add_candidates(const Pairs& pairs, double ceiling, Iterate& iterate, const Team& team) {
  Duals& duals = iterate.duals;
  const bool lifted = iterate.edges.rows() > 0;
  const Index share = row_share(duals.f.size(), duals.g.size());
  const Index count = share * (std::isinf(ceiling) ? kLiftedPerRow : kShortlist);
  Edges found = pairs.price(duals, {ceiling, count}, team);
  if (!std::isinf(ceiling)) keep_best_of_rows_and_columns(found, duals);
  iterate.edges = lifted ? unite(iterate.edges, found) : std::move(found);
  if (const double blur = typical(reduce(iterate.edges, duals)); std::isnormal(blur)) {
    iterate.blur = std::min(blur, ceiling);
  }
}

}  // namespace maskopt::transporting
