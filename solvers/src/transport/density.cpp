#include <algorithm>

#include "maskopt/linalg/random.hpp"
#include "transport/exact.hpp"
#include "transport/regularised.hpp"

namespace maskopt::transporting {
namespace {

// The full plan only ranks the pairs and weighs those left out, so it need not be finer than this.
constexpr double kRankingResidual = 1e-6;

using Entry = std::pair<Index, Edge>;

/// Ties fall at random, so that equal costs spread the edges over all rows and columns.
bool heavier(const Entry& first, const Entry& second) {
  const auto chance = [](const Entry& entry) {
    return linalg::scramble((Offset{entry.first} << 32) + entry.second.column);
  };
  if (first.second.mass != second.second.mass) return first.second.mass > second.second.mass;
  return chance(first) > chance(second);
}

/// The pairs of `required` and the heaviest others, `count` in all, with the full plan's masses.
/// No more than twice that many are ever held.
Edges heaviest_pairs(const Problem& problem, const RowCosts& costs, const VectorXd& g,
                     Edges required, Offset count) {
  const Offset room = std::max<Offset>(0, count - required.size());
  std::vector<Entry> best;
  Entry bar{0, {0, 0, 0}};
  const auto trim = [&] {
    if (std::ssize(best) <= room) return;
    std::nth_element(best.begin(), best.begin() + room, best.end(), heavier);
    bar = best[room];
    best.resize(room);
  };
  std::ranges::fill(required.mass, 0);
  const auto gather = [&](Index i, const linalg::Row& row, const double* shares, double factor) {
    problem.team.poll();
    Offset next = required.begin(i);
    for (Index at = 0; at < row.length; ++at) {
      const double mass = factor * shares[at];
      if (next < required.end(i) && required.pattern.columns[next] == row.column(at)) {
        required.mass[next++] = mass;
      } else if (mass > 0 && mass >= bar.second.mass) {
        const Entry entry{i, {row.column(at), costs.sign * row.value(at), mass}};
        if (heavier(entry, bar)) best.push_back(entry);
      }
    }
    if (std::ssize(best) > 2 * room) trim();
  };
  SemiDual(costs, problem.masses, problem.options.quadratic > 0, problem.team)
      .visit(g, regulariser_weight(problem.options), 0, problem.rows, gather);
  trim();
  return unite(required, sort_edges(problem.rows, problem.cols, best));
}

}  // namespace

TransportResult solve_capped(const Problem& problem, const RowCosts& costs, Offset edges) {
  const double tolerance = problem.options.tolerance;
  const Regularised full =
      maximise(problem, costs, problem.warm_start, std::max(tolerance, kRankingResidual));
  Vertex exact = suits_tree(problem) ? solve_on_tree(problem) : solve_on_rows(problem, costs);
  const Edges kept = heaviest_pairs(problem, costs, full.g, std::move(exact.plan), edges);

  const Costs listed =
      Scores(Scores::Storage(Scores::Sparse{kept.pattern.view(), kept.cost.data()}));
  const RowCosts sparse(listed, false, problem.team);
  TransportResult result =
      write_plan(problem, sparse, maximise(problem, sparse, full.g, tolerance));
  const double held = Eigen::Map<const VectorXd>(kept.mass.data(), kept.size()).sum();
  result.omitted_mass = std::max(0.0, problem.total - held);
  result.bound = full.at.value;
  result.status = Status::feasible;
  return result;
}

}  // namespace maskopt::transporting
