#include "plan_certificate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "candidates.hpp"
#include "target_boxes.hpp"
#include "verdict.hpp"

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

double penalty_for(const TransportOptions& options, double x) {
  return options.entropy * x * (std::log(x) - 1) + options.quadratic * x * x / 2;
}

/// What a pair takes off the dual bound.
double conjugate(const TransportOptions& options, double reduced) {
  if (options.entropy > 0) return options.entropy * std::exp(-reduced / options.entropy);
  return options.quadratic > 0 && reduced < 0 ? reduced * reduced / (2 * options.quadratic) : 0;
}

/// The reduced cost from which a pair takes nothing off the bound. With entropy, all such pairs
/// together take under e⁻⁴⁰ × E × the total mass, which is far below the allowance for rounding.
double harmless_from(const TransportOptions& options, double pairs, double total) {
  constexpr double kMargin = 40;
  return options.entropy > 0 ? options.entropy * (std::log(pairs / total) + kMargin) : 0;
}

/// What some rows add up to.
struct Totals : PlanCertificate {
  /// Of the costs in use.
  double least = kInfinity;
  double most = -kInfinity;
  double cost_size = 0;
  double potential_size = 0;
  /// The lowest reduced cost, less what rounding explains.
  double worst = 0;

  void add(const Totals& later) {
    if (violation.empty()) violation = later.violation;
    objective += later.objective;
    transport_cost += later.transport_cost;
    residual += later.residual;
    gap += later.gap;
    least = std::min(least, later.least);
    most = std::max(most, later.most);
    cost_size = std::max(cost_size, later.cost_size);
    potential_size = std::max(potential_size, later.potential_size);
    worst = std::min(worst, later.worst);
  }
};

/// One item of a claim.
struct Item {
  const TransportOptions& terms;
  const Scores& scores;
  const Points* points;
  const PlanClaim& claim;
  std::span<const Offset> row_start;
  std::span<const double> f;
  std::span<const double> g;
  const VectorXd& source;
  double harmless = 0;
  /// Either the boxes, for points of which no pair is ruled out, or else the keys.
  std::optional<TargetBoxes> boxes;
  std::vector<double> packed_keys;

  [[nodiscard]] bool is_exact() const { return terms.regulariser() == 0; }
};

/// One thread's workspace.
class RowChecker {
 public:
  RowChecker(const Item& item, Totals& totals)
      : item_(item), totals_(totals), masses_(item.scores.cols()) {
    if (!item.boxes) reader_.emplace(item.scores, item.packed_keys);
  }

  void check(Index i) {
    const auto edges = item_.claim.plan.columns.subspan(
        item_.row_start[i], item_.row_start[i + 1] - item_.row_start[i]);
    double sent = 0;
    for (std::size_t at = 0; at < edges.size(); ++at) {
      const double x = item_.claim.mass[item_.row_start[i] + at];
      if (!(x >= 0)) return complain(fmt::format("row {} holds a mass of {}", i, x));
      masses_[edges[at]] += x;
      sent += x;
    }
    totals_.residual += std::abs(sent - item_.source[i]);
    lowest_ = 0;
    if (item_.boxes) {
      check_near_pairs(i, edges);
    } else {
      check_all_pairs(i);
    }
    if (item_.is_exact()) totals_.gap -= item_.source[i] * lowest_;
    for (const Index j : edges) {
      if (masses_[j] != 0)
        complain(fmt::format("the pair at row {}, column {} is forbidden", i, j));
    }
  }

 private:
  void complain(const std::string& violation) {
    if (totals_.violation.empty()) totals_.violation = violation;
  }

  void check_near_pairs(Index i, std::span<const Index> edges) {
    item_.boxes->find(i, item_.f[i], item_.harmless, near_);
    for (const auto [j, cost] : near_) add_to_bound(i, j, cost);
    for (const Index j : edges) {
      const double cost = distance(*item_.points, i, j);
      if (masses_[j] != 0 && cost < kInfinity) add_to_objective(i, j, cost, cost);
    }
  }

  void check_all_pairs(Index i) {
    const double sign = std::holds_alternative<Scores::Factors>(item_.scores.storage()) ? -1 : 1;
    const Points* points = item_.points;
    for (const Candidate& pair : reader_->row(i)) {
      const double cost = points != nullptr ? distance(*points, i, pair.key) : sign * pair.score;
      if (!(cost > -kInfinity)) {
        throw std::invalid_argument(
            fmt::format("the cost at row {}, column {} is {}", i, pair.key, cost));
      }
      if (cost == kInfinity) continue;
      add_to_bound(i, pair.key, cost);
      if (masses_[pair.key] == 0) continue;
      add_to_objective(i, pair.key, cost, points != nullptr ? cost : reader_->magnitude(i, pair));
    }
  }

  [[nodiscard]] double potentials(Index i, Index j) const {
    return std::abs(item_.f[i]) + std::abs(item_.g[j]);
  }

  void add_to_bound(Index i, Index j, double cost) {
    const double reduced = cost - item_.f[i] - item_.g[j];
    if (reduced >= item_.harmless) return;
    lowest_ = std::min(lowest_, reduced);
    totals_.worst = std::min(totals_.worst, reduced + kRounding * potentials(i, j));
    totals_.gap += conjugate(item_.terms, reduced);
  }

  /// Takes the pair's mass, so that any that is left lies on a forbidden pair.
  void add_to_objective(Index i, Index j, double cost, double magnitude) {
    const double x = std::exchange(masses_[j], 0);
    const double penalty = penalty_for(item_.terms, x);
    totals_.transport_cost += x * cost;
    totals_.objective += x * cost + penalty;
    totals_.gap += x * (cost - item_.f[i] - item_.g[j]) + penalty;
    totals_.least = std::min(totals_.least, cost);
    totals_.most = std::max(totals_.most, cost);
    totals_.cost_size = std::max(totals_.cost_size, magnitude);
    totals_.potential_size = std::max(totals_.potential_size, potentials(i, j));
  }

  const Item& item_;
  Totals& totals_;
  std::optional<CandidateReader> reader_;
  std::vector<Candidate> near_;
  std::vector<double> masses_;  ///< Of the present row, by column.
  double lowest_ = 0;           ///< The present row's lowest reduced cost, or 0.
};

Totals check_rows(Item item, const io::ReadOptions& options) {
  const Points* points = item.points;
  const Scores::Allowed& allowed = item.scores.allowed();
  if (points != nullptr && std::holds_alternative<std::monostate>(allowed) &&
      all_finite(points->sources) && all_finite(points->targets)) {
    item.boxes.emplace(*points, item.g);
  } else {
    item.packed_keys = pack_keys(item.scores);
  }
  const RowParts cut(item.scores.rows());
  std::vector<Totals> parts(cut.count());
  cut.run(options.threads, [&](int part, Index begin, Index end) {
    Totals own;
    RowChecker checker(item, own);
    for (Index i = begin; i < end && own.violation.empty(); ++i) {
      if (options.stop.stop_requested()) throw io::Cancelled();
      checker.check(i);
    }
    parts[part] = own;
  });
  Totals totals;
  for (const Totals& part : parts) totals.add(part);
  return totals;
}

}  // namespace

PlanCertificate check_plan(const TransportProblem& problem, std::int64_t item,
                           const PlanClaim& claim, const io::ReadOptions& options) {
  const ScoreBatch& batch = problem.batch;
  const TransportOptions& terms = problem.options;
  const bool exact = terms.regulariser() == 0;
  auto [source, unmet] = marginals(problem, item);
  const double total = source.sum();
  const auto row_start = claim.plan.row_start.subspan(item * batch.rows, batch.rows + 1);
  const Totals rows =
      check_rows({terms, batch.items[item], std::get_if<Points>(&problem.costs[item]), claim,
                  row_start, claim.f.subspan(item * batch.rows, batch.rows),
                  claim.g.subspan(item * batch.cols, batch.cols), source,
                  harmless_from(terms, 1.0 * batch.rows * batch.cols, total)},
                 options);
  if (!rows.violation.empty()) return {rows.violation};
  for (Offset e = row_start.front(); e < row_start.back(); ++e) {
    unmet[claim.plan.columns[e]] -= claim.mass[e];
  }
  PlanCertificate found = rows;
  found.residual += unmet.lpNorm<1>();
  if (total > 0) found.residual /= total;
  if (!(found.residual <= (exact ? 1 : 1.01) * std::max(kOptimal, exact ? 0 : terms.tolerance))) {
    return {fmt::format("the marginals are missed by {:.3g} of the total mass", found.residual)};
  }
  const double cost_size = rows.cost_size + terms.entropy + terms.quadratic * total;
  const double allowed =
      kOptimal * std::max(0.0, rows.most - rows.least) +
      kRounding * (cost_size + std::min(rows.potential_size, kLargestPotential * cost_size));
  found.tolerance = allowed * total;
  // A row without mass adds nothing to the gap, but its potential must be feasible all the same.
  if (exact && -rows.worst > allowed) found.gap = std::max(found.gap, -rows.worst * total);
  return found;
}

}  // namespace maskopt::cli
