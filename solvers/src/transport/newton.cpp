#include "transport/newton.hpp"

#include <algorithm>
#include <cmath>

#include "maskopt/linalg/schur.hpp"
#include "transport/semi_dual.hpp"

namespace maskopt::transporting {
namespace {

// The Hessian's sample keeps about this many light pairs of a row, until a finer one is needed.
constexpr double kFirstSampled = 32;
// All pairs of a quadratic plan weigh the same, and a row keeps more of them if memory allows.
constexpr double kLeastQuadraticSampled = 128;
constexpr double kMostQuadraticSampled = 512;
constexpr double kQuadraticEdges = 1 << 20;
// The first damping lets a column move about ten temperatures.
constexpr double kFirstDamping = 0.1;
// Keeps the system regular where the plan falls into components.
constexpr double kLeastDamping = 1e-6;
// A quadratic plan's curvature is as large at light columns, whose damping it would round away.
constexpr double kRidge = 1e-12;
// A column with less than this share of its mass in the sample counts as missed.
constexpr double kMissed = 0.5;
// Weakly joined parts dominate a solve's error, and a looser one would leave all the others wrong.
constexpr double kNewtonCg = 1e-3;
// The long moves of empty columns would hide the error of all the others from a looser solve.
constexpr double kQuadraticCg = 1e-7;
// The error of float32 weights, for each temperature that the potentials span.
constexpr double kRoughResidual = 1e-7;
// Near the optimum or undamped, a step that gains less than this shows that the sample missed a
// cut. Parts that are drifting apart gain 1/e even on the true Hessian.
constexpr double kSlowRate = 0.45;
// Below this share of a row, float64 sums no longer feel a pair.
constexpr double kFinestSampling = 1e-13;
// The next step corrects what a capped solve or search leaves.
constexpr int kMostCgSteps = 500;
constexpr int kMostHalvings = 40;
// Holding columns to their ceilings costs a pass, which entropy repays only after so many halvings.
constexpr int kManyFailures = 32;
// So many steps that gain neither value nor residual mean that rounding has the last word.
constexpr int kIdleSteps = 30;
// Steps that gain value alone are crossing a gap in the costs. It is too wide for float64 after so
// many, or once the potentials lie that many of the final temperatures apart.
constexpr int kMostCrawlingSteps = 20000;
constexpr double kUnresolved = 1e13;

double first_sampling(const Problem& problem) {
  if (problem.options.quadratic == 0) return 1 / kFirstSampled;
  return 1 /
         std::clamp(kQuadraticEdges / problem.rows, kLeastQuadraticSampled, kMostQuadraticSampled);
}

class Newton {
 public:
  Newton(const Problem& problem, const RowCosts& costs, VectorXd g, const Goal& goal)
      : problem_(problem),
        quadratic_(problem.options.quadratic > 0),
        weight_(goal.weight),
        dual_(costs, problem.masses, quadratic_, problem.team),
        rough_(!quadratic_ && !goal.wide),
        sampling_(first_sampling(problem)),
        g_(std::move(g)),
        at_(evaluate(g_)) {}

  Regularised converge(double tolerance, int most_steps);

 private:
  [[nodiscard]] Evaluation evaluate(const VectorXd& g) {
    return dual_.evaluate(g, weight_, {rough_, sampling_});
  }
  [[nodiscard]] double temperature() const { return weight_ / weight_per_temperature(problem_); }
  /// `crawled` counts the last steps, in which the residual has hardly fallen.
  [[nodiscard]] bool hopeless(int crawled) const {
    return crawled >= kIdleSteps &&
           (crawled > kMostCrawlingSteps || largest_finite(g_) / kUnresolved > temperature());
  }
  /// The residual below which float32 weights say little.
  [[nodiscard]] double rough_limit() const {
    return kRoughResidual * (1 + largest_finite(g_) / weight_);
  }
  [[nodiscard]] linalg::SchurSolution direction() const;
  [[nodiscard]] double search(const linalg::SchurSolution& move);
  void step();

  const Problem& problem_;
  bool quadratic_;
  double weight_;
  SemiDual dual_;
  bool rough_;
  double sampling_;
  VectorXd g_;
  Evaluation at_;
  int failures_ = 0;  ///< Trial steps that lost.
  double rate_ = 1;   ///< By which the last step shrank the residual.
  double damping_ = kFirstDamping;
};

Regularised Newton::converge(double tolerance, int most_steps) {
  double best = kInfinity;
  double milestone = kInfinity;
  double highest = at_.value;
  for (int idle = 0, crawled = 0, steps = 0; idle < kIdleSteps && !hopeless(crawled); ++steps) {
    if (steps >= most_steps) break;
    if (at_.residual <= tolerance && !rough_) break;
    // The switch to float64 is made one step early, which saves a pass.
    const double floor = std::max(rough_limit(), tolerance);
    if (rough_ && (at_.residual * rate_ <= floor || idle > 1)) {
      rough_ = false;
      at_ = evaluate(g_);
      highest = at_.value;
    } else {
      step();
    }
    const bool gained = at_.residual < 0.9 * best || at_.value > highest + at_.noise;
    idle = gained ? 0 : idle + 1;
    crawled = at_.residual < 0.9 * milestone ? 0 : crawled + 1;
    if (crawled == 0) milestone = at_.residual;
    best = std::min(best, at_.residual);
    highest = std::max(highest, at_.value);
  }
  if (std::exchange(rough_, false)) at_ = evaluate(g_);
  return {
      {at_.f, g_},
      at_.value,
      at_.residual,
      0,
      [dual = dual_, g = g_, weight = weight_](Index first, Index end, const PlanVisitor& visitor) {
        dual.visit(g, weight, first, end, visitor);
      }};
}

void Newton::step() {
  const double before = at_.residual;
  const auto edges = static_cast<double>(at_.curvature.size());
  const linalg::SchurSolution move = direction();
  const VectorXd& target = problem_.masses.target;
  const double length = search(move);
  damping_ = std::clamp(damping_ * (length == 1 ? 0.5 : 2 / length), kLeastDamping, 1e3);
  rate_ = std::min(1.0, at_.residual / before);
  const bool unhindered = before < sampling_ || damping_ == kLeastDamping;
  if (rate_ > kSlowRate && unhindered) sampling_ = std::max(sampling_ / 4, kFinestSampling);
  const double gap = weighted_sum(at_.column_sums, g_) - weighted_sum(target, g_);
  problem_.record("newton", share_done(problem_, at_.residual),
                  {.active_edges = edges,
                   .primal_residual = at_.residual,
                   .gap = std::abs(gap),
                   .step = length,
                   .cg_steps = static_cast<double>(move.steps),
                   .forest = 1,
                   .sigma_max = move.coupling});
}

/// The Levenberg-Marquardt step on the sampled curvature.
linalg::SchurSolution Newton::direction() const {
  const VectorXd& target = problem_.masses.target;
  const Edges& curvature = at_.curvature;
  // The system is in temperatures and shares of the total, so that its squares stay in range.
  const double unit = temperature() / problem_.total;
  std::vector<float> weights(curvature.size());
  VectorXd sampled = VectorXd::Zero(problem_.cols);
  for (Offset e = 0; e < curvature.size(); ++e) {
    weights[e] = static_cast<float>(curvature.mass[e] * unit);
    sampled[curvature.pattern.columns[e]] += weights[e];
  }
  const VectorXd gradient = target - at_.column_sums;
  VectorXd extra = damping_ * (at_.residual * target + gradient.cwiseAbs()) / problem_.total;
  if (quadratic_) {
    extra += kRidge * sampled;
  } else {
    // A column that the sample has mostly missed gets the rest of its curvature on the diagonal.
    extra += (at_.column_sums * (kMissed / problem_.total) - sampled).cwiseMax(0);
  }
  linalg::SchurSolution move = solve(
      {curvature.pattern.view(), weights, extra, {}, gradient / problem_.total},
      VectorXd::Zero(problem_.cols),
      {quadratic_ ? kQuadraticCg : kNewtonCg, kMostCgSteps, true, kPowerSteps}, problem_.team);
  move.rows *= temperature();
  move.columns *= temperature();
  return move;
}

/// Halves the step until it gains, takes it, and returns its length.
double Newton::search(const linalg::SchurSolution& move) {
  const VectorXd& target = problem_.masses.target;
  double length = 1;
  for (int halving = 0; halving < kMostHalvings; ++halving, length /= 2) {
    VectorXd g = g_ + length * move.columns;
    // An empty column has no curvature, and would fly far past the first pair that can fill it.
    if (quadratic_ || failures_ > kManyFailures) {
      g = g.cwiseMin(dual_.ceilings(at_.lift + length * move.rows, weight_));
    }
    Evaluation at = evaluate(g);
    const VectorXd gradient = target - at.column_sums;
    const double gain = at.value - at_.value;
    const bool rising = gradient.dot((target.array() > 0).select(g - g_, 0.0).matrix()) >= 0;
    if (rising || gain > at.noise || (gain > -at.noise && at.residual < at_.residual)) {
      g_ = std::move(g);
      at_ = std::move(at);
      break;
    }
    ++failures_;
  }
  return length;
}

}  // namespace

Regularised take_newton_steps(const Problem& problem, const RowCosts& costs, VectorXd g,
                              const Goal& goal, int most_steps) {
  return Newton(problem, costs, std::move(g), goal).converge(goal.tolerance, most_steps);
}

}  // namespace maskopt::transporting
