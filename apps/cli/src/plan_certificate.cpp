#include "plan_certificate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "candidates.hpp"

namespace maskopt::cli {
namespace {

using Eigen::VectorXd;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kOptimal = 1e-9;
// What float64 may lose of a cost or a potential on its way through the solver and this check.
constexpr double kRounding = 1024 * std::numeric_limits<double>::epsilon();
// Potentials beyond this many times the costs earn no more allowance for rounding.
constexpr double kLargestPotential = 1e4;

VectorXd masses_of(std::span<const double> given, Index size, std::int64_t item) {
  if (given.empty()) return VectorXd::Constant(size, 1.0 / std::max(size, 1));
  const VectorXd masses = Eigen::Map<const VectorXd>(
      given.data() + (std::ssize(given) == size ? 0 : item * size), size);
  if (!(masses.array() >= 0 && masses.array() < kInfinity).all()) {
    throw std::invalid_argument("a mass is negative or not finite");
  }
  return masses;
}

std::pair<VectorXd, VectorXd> marginals(const TransportProblem& problem, std::int64_t item) {
  VectorXd source = masses_of(problem.source, problem.batch.rows, item);
  VectorXd target = masses_of(problem.target, problem.batch.cols, item);
  if (source.size() == 0 && problem.target.empty()) target.setZero();
  if (target.size() == 0 && problem.source.empty()) source.setZero();
  const double total = source.sum();
  const double other = target.sum();
  if (problem.options.normalize && total > 0 && other > 0) return {source / total, target / other};
  if (!(std::abs(total - other) <= 2 * problem.options.mass_rounding * std::max(total, other))) {
    throw std::invalid_argument(fmt::format("the masses total {} and {}", total, other));
  }
  return {source, other > 0 ? VectorXd(target * (total / other)) : target};
}

/// The cost of each pair of a row that is not ruled out.
class CostReader {
 public:
  CostReader(const Costs& costs, const Scores& scores)
      : points_(std::get_if<Points>(&costs)),
        negated_(std::holds_alternative<Scores::Factors>(scores.storage())),
        keys_(pack_keys(scores)),
        reader_(scores, keys_) {}

  template <class Visit>
  void visit(Index i, const Visit& visit) {
    for (const Candidate& pair : reader_.row(i)) {
      const double stored = negated_ ? -pair.score : pair.score;
      const double cost = points_ != nullptr ? distance(i, pair.key) : stored;
      if (!(cost > -kInfinity)) {
        throw std::invalid_argument(
            fmt::format("the cost at row {}, column {} is {}", i, pair.key, cost));
      }
      if (cost < kInfinity) visit(pair, cost);
    }
  }

  [[nodiscard]] double magnitude(Index i, const Candidate& pair, double cost) const {
    return points_ != nullptr ? cost : reader_.magnitude(i, pair);
  }

 private:
  [[nodiscard]] double distance(Index i, Index j) const {
    const auto at = [](const MatrixView& view, Index row, Offset k) {
      return std::visit([&](const auto* data) { return double{data[row * view.stride + k]}; },
                        view.data);
    };
    double sum = 0;
    for (Offset k = 0; k < points_->sources.cols; ++k) {
      const double step = at(points_->sources, i, k) - at(points_->targets, j, k);
      sum += points_->metric == Metric::cityblock ? std::abs(step) : step * step;
    }
    return points_->metric == Metric::euclidean ? std::sqrt(sum) : sum;
  }

  const Points* points_;
  bool negated_;
  std::vector<double> keys_;
  CandidateReader reader_;
};

double regulariser(const TransportOptions& options, double x) {
  return options.entropy * x * (std::log(x) - 1) + options.quadratic * x * x / 2;
}

/// What a pair takes off the dual bound.
double conjugate(const TransportOptions& options, double reduced) {
  if (options.entropy > 0) return options.entropy * std::exp(-reduced / options.entropy);
  return options.quadratic > 0 && reduced < 0 ? reduced * reduced / (2 * options.quadratic) : 0;
}

}  // namespace

PlanCertificate check_plan(const TransportProblem& problem, std::int64_t item,
                           const PlanClaim& claim, const io::ReadOptions& options) {
  const ScoreBatch& batch = problem.batch;
  const TransportOptions& terms = problem.options;
  const bool exact = terms.entropy + terms.quadratic == 0;
  auto [source, unmet] = marginals(problem, item);
  const double total = source.sum();
  const auto f = claim.f.subspan(item * batch.rows, batch.rows);
  const auto g = claim.g.subspan(item * batch.cols, batch.cols);
  CostReader costs(problem.costs[item], batch.items[item]);
  PlanCertificate found;
  std::vector<double> masses(batch.cols);
  double least = kInfinity;
  double most = -kInfinity;
  double cost_size = 0;
  double potential_size = 0;
  double worst = 0;
  for (Index i = 0; i < batch.rows; ++i) {
    if (options.stop.stop_requested()) throw io::Cancelled();
    const Offset first = claim.plan.row_start[item * batch.rows + i];
    const Offset last = claim.plan.row_start[item * batch.rows + i + 1];
    double sent = 0;
    for (Offset e = first; e < last; ++e) {
      if (!(claim.mass[e] >= 0))
        return {fmt::format("row {} holds a mass of {}", i, claim.mass[e])};
      masses[claim.plan.columns[e]] += claim.mass[e];
      unmet[claim.plan.columns[e]] -= claim.mass[e];
      sent += claim.mass[e];
    }
    found.residual += std::abs(sent - source[i]);
    double lowest = 0;
    costs.visit(i, [&](const Candidate& pair, double cost) {
      const double reduced = cost - f[i] - g[pair.key];
      if (reduced < lowest) {
        lowest = reduced;
        worst = std::min(worst, reduced + kRounding * (std::abs(f[i]) + std::abs(g[pair.key])));
      }
      if (!exact) found.gap += conjugate(terms, reduced);
      const double x = masses[pair.key];
      if (x == 0) return;
      masses[pair.key] = 0;
      found.transport_cost += x * cost;
      found.objective += x * cost + regulariser(terms, x);
      found.gap += x * reduced + regulariser(terms, x);
      least = std::min(least, cost);
      most = std::max(most, cost);
      cost_size = std::max(cost_size, costs.magnitude(i, pair, cost));
      potential_size = std::max(potential_size, std::abs(f[i]) + std::abs(g[pair.key]));
    });
    if (exact) found.gap -= source[i] * lowest;
    for (Offset e = first; e < last; ++e) {
      if (masses[claim.plan.columns[e]] == 0) continue;
      return {fmt::format("the pair at row {}, column {} is forbidden", i, claim.plan.columns[e])};
    }
  }
  found.residual += unmet.lpNorm<1>();
  if (total > 0) found.residual /= total;
  if (!(found.residual <= (exact ? 1 : 1.01) * std::max(kOptimal, exact ? 0 : terms.tolerance))) {
    return {fmt::format("the marginals are missed by {:.3g} of the total mass", found.residual)};
  }
  cost_size += terms.entropy + terms.quadratic * total;
  const double allowed =
      kOptimal * std::max(0.0, most - least) +
      kRounding * (cost_size + std::min(potential_size, kLargestPotential * cost_size));
  found.tolerance = allowed * total;
  // A row without mass adds nothing to the gap, but its potential must be feasible all the same.
  if (exact && -worst > allowed) found.gap = std::max(found.gap, -worst * total);
  return found;
}

}  // namespace maskopt::cli
