#include "transport/regularised.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "maskopt/linalg/schur.hpp"
#include "transport/anderson.hpp"

namespace maskopt::transporting {
namespace {

// Annealing starts at this share of the costs' scale, where a few sweeps converge, and cools by
// that.
constexpr double kFirstTemperature = 0.3;
constexpr double kCooling = 0.3;
// A stage only has to bring the next within reach.
constexpr double kStageResidual = 0.05;
// Newton's method takes over once so many sweeps fail to halve the residual.
constexpr int kStall = 3;
// Pairs below this share of their row are sampled for the Hessian, until a finer sample is needed.
constexpr double kFirstSampling = 1.0 / 128;
// The first damping lets a column move about ten temperatures.
constexpr double kFirstDamping = 0.1;
// Caution rises fast and falls slowly, or a light column would overshoot every other step.
constexpr double kCautionUp = 8;
constexpr double kCautionDown = 0.9;
// Keeps the system regular where the plan falls into components.
constexpr double kLeastDamping = 1e-6;
// A column with less than this share of its mass in the sample counts as missed.
constexpr double kMissed = 0.5;
// The sample is no truer than this, so neither need the solve be.
constexpr double kNewtonCg = 0.03;
// The error of float32 weights, for each temperature that the potentials span.
constexpr double kRoughResidual = 1e-7;
// Below this share of a row, float64 sums no longer feel a pair.
constexpr double kFinestSampling = 1e-13;
// The next step corrects what a capped solve or search leaves.
constexpr int kMostCgSteps = 500;
constexpr int kMostHalvings = 40;
// So many steps that gain neither value nor residual mean that rounding has the last word.
constexpr int kIdleSteps = 30;
// A quadratic step may spend many in easing its caution.
constexpr int kQuadraticIdleSteps = 300;

/// Climbs the semi-dual at one weight of the regulariser after another.
class Ascent {
 public:
  Ascent(const Problem& problem, const RowCosts& costs, VectorXd g)
      : problem_(problem),
        quadratic_(problem.options.quadratic > 0),
        dual_(costs, problem.masses, quadratic_, problem.team),
        now_{std::move(g), {}},
        anderson_((problem.masses.target / problem.total).cwiseSqrt()),
        caution_(VectorXd::Ones(problem.cols)),
        newton_(quadratic_) {}

  /// The regulariser's weight over the size of the differences in cost that it blurs.
  [[nodiscard]] double weight_per_temperature() const {
    return quadratic_ ? std::max(problem_.rows, problem_.cols) / problem_.total : 1;
  }

  void begin(double weight) {
    weight_ = weight;
    rough_ = !quadratic_;
    now_.at = evaluate(now_.g);
    anderson_.forget();
    milestone_ = now_.at.residual;
    slow_sweeps_ = 0;
    rate_ = 1;
  }

  void converge(double tolerance, bool last) {
    double best = kInfinity;
    for (int idle = 0; idle < (quadratic_ ? kQuadraticIdleSteps : kIdleSteps);) {
      const double residual = now_.at.residual;
      if (residual <= tolerance && !(last && rough_)) return;
      const double value = now_.at.value;
      // The switch to float64 is made one step early, which saves a pass.
      const bool widen =
          rough_ && (residual * rate_ < std::max(rough_limit(), last ? tolerance : 0) || idle > 1);
      rough_ = rough_ && !widen;
      if (!newton_) {
        sweep();
      } else if (widen || now_.at.curvature.rows() == 0) {
        now_.at = evaluate(now_.g);
      } else {
        newton_step();
      }
      const bool gained = now_.at.residual < 0.9 * best || now_.at.value > value + now_.at.noise;
      idle = gained ? 0 : idle + 1;
      best = std::min(best, now_.at.residual);
    }
  }

  [[nodiscard]] double residual() const { return now_.at.residual; }
  Regularised take() { return std::move(now_); }

 private:
  [[nodiscard]] Evaluation evaluate(const VectorXd& g) {
    return dual_.evaluate(g, weight_, {rough_, newton_ ? sampling_ : 0});
  }

  void record(const char* stage, Iteration iteration) const {
    iteration.primal_residual = now_.at.residual;
    const VectorXd error = now_.at.column_sums - problem_.masses.target;
    iteration.gap = std::abs(
        (problem_.masses.target.array() > 0).select(error.cwiseProduct(now_.g), 0.0).sum());
    const double done = std::log(now_.at.residual) / std::log(problem_.options.tolerance);
    problem_.record(stage, done > 0 ? std::min(done, 0.95) : 0, iteration);
  }

  /// An accelerated Sinkhorn sweep, or a plain one where that would lose.
  void sweep() {
    const double before = now_.at.residual;
    const VectorXd step = dual_.sweep(now_.at, weight_);
    VectorXd g = now_.g + anderson_.move(step);
    Evaluation at = evaluate(g);
    if (!(at.value >= now_.at.value - now_.at.noise)) {
      anderson_.forget();
      g = now_.g + step;
      at = evaluate(g);
    }
    now_ = {std::move(g), std::move(at)};
    rate_ = std::min(1.0, now_.at.residual / before);
    slow_sweeps_ = now_.at.residual < milestone_ / 2 ? 0 : slow_sweeps_ + 1;
    if (slow_sweeps_ == 0) milestone_ = now_.at.residual;
    newton_ = slow_sweeps_ >= kStall;
    record("sweep", {});
  }

  /// The residual below which float32 weights say little.
  [[nodiscard]] double rough_limit() const {
    const auto g = now_.g.array();
    return kRoughResidual * (1 + g.isFinite().select(g.abs(), 0.0).maxCoeff() / weight_);
  }

  /// A quadratic plan's curvature jumps where a pair opens. The columns that overshoot there are
  /// damped on their own, so that the others can still travel far.
  void adapt_caution(const VectorXd& before, const VectorXd& after) {
    const auto overshot = after.array() < -before.array().abs() &&
                          after.array() < -now_.at.residual * problem_.masses.target.array();
    caution_ =
        overshot.select(kCautionUp * caution_, kCautionDown * caution_).cwiseMax(1).cwiseMin(1e12);
  }

  /// A Levenberg-Marquardt step on the sampled curvature, halved until it gains.
  void newton_step() {
    const VectorXd& target = problem_.masses.target;
    const Edges& curvature = now_.at.curvature;
    const double unit = weight_ / weight_per_temperature() / problem_.total;
    std::vector<float> weights(curvature.size());
    // A column that the sample has mostly missed gets the rest of its curvature on the diagonal.
    VectorXd missed = now_.at.column_sums * (quadratic_ ? 0 : kMissed / problem_.total);
    for (Offset e = 0; e < curvature.size(); ++e) {
      weights[e] = static_cast<float>(curvature.mass[e] * unit);
      missed[curvature.pattern.columns[e]] -= weights[e];
    }
    const VectorXd gradient = target - now_.at.column_sums;
    const double before = now_.at.residual;
    const VectorXd extra =
        damping_ * caution_.cwiseProduct(before * target + gradient.cwiseAbs()) / problem_.total +
        missed.cwiseMax(0);
    const linalg::SchurSolution move = solve(
        {curvature.pattern.view(), weights, extra, {}, gradient * unit},
        VectorXd::Zero(problem_.cols), {kNewtonCg, kMostCgSteps, true, kPowerSteps}, problem_.team);
    Iteration iteration{.active_edges = static_cast<double>(curvature.size()),
                        .step = 1,
                        .cg_steps = static_cast<double>(move.steps),
                        .sigma_max = move.coupling};
    for (int halving = 0; halving < kMostHalvings; ++halving, iteration.step /= 2) {
      VectorXd g = now_.g + iteration.step * move.columns;
      Evaluation at = evaluate(g);
      if (halving == 0 && quadratic_) adapt_caution(gradient, target - at.column_sums);
      const double gain = at.value - now_.at.value;
      const bool rising = (target - at.column_sums).dot(move.columns) >= 0;
      if (!(rising || gain > at.noise || (gain > -at.noise && at.residual < before))) continue;
      now_ = {std::move(g), std::move(at)};
      break;
    }
    damping_ =
        std::clamp(damping_ * (iteration.step == 1 ? 0.5 : 2 / iteration.step), kLeastDamping, 1e3);
    rate_ = std::min(1.0, now_.at.residual / before);
    // Near the optimum a slow step means that the sample missed a weak cut.
    if (rate_ > 0.5 && before < sampling_) sampling_ = std::max(sampling_ / 4, kFinestSampling);
    record("newton", iteration);
  }

  const Problem& problem_;
  bool quadratic_;
  SemiDual dual_;
  Regularised now_;
  Anderson anderson_;
  VectorXd caution_;  ///< Each column's factor on the damping.
  bool newton_;
  bool rough_ = true;
  double weight_ = 0;
  double rate_ = 1;       ///< By which the last step shrank the residual.
  double milestone_ = 0;  ///< The residual when it last halved.
  int slow_sweeps_ = 0;
  double sampling_ = kFirstSampling;
  double damping_ = kFirstDamping;
};

}  // namespace

Regularised maximise(const Problem& problem, const RowCosts& costs, VectorXd g, double tolerance) {
  // A start that misplaces more of the mass than this is no better than none.
  constexpr double kUsefulStart = 0.5;
  // A plan that rounding has stopped further than this from its marginals is of no use.
  constexpr double kWorstResidual = 1e-6;
  const double goal = regulariser_weight(problem.options);
  tolerance = std::max(tolerance, 3 * problem.immovable);
  if (g.size() > 0) {
    Ascent warm(problem, costs, std::move(g));
    warm.begin(goal);
    if (warm.residual() < kUsefulStart) {
      warm.converge(tolerance, true);
      if (warm.residual() <= tolerance) return warm.take();
    }
  }
  Ascent ascent(problem, costs, zero_potentials(problem.masses.target));
  double weight = kFirstTemperature * costs.scale * ascent.weight_per_temperature();
  weight = std::min(weight, std::numeric_limits<double>::max());
  while (weight > 2 * goal) {
    ascent.begin(weight);
    ascent.converge(kStageResidual, false);
    weight *= kCooling;
  }
  ascent.begin(goal);
  ascent.converge(tolerance, true);
  if (!(ascent.residual() <= std::max(tolerance, kWorstResidual))) {
    throw std::invalid_argument(
        "the regulariser is too weak beside these costs and masses for float64 to meet the "
        "marginals; raise it, or ask for the exact plan");
  }
  return ascent.take();
}

}  // namespace maskopt::transporting
