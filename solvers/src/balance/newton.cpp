#include "balance/newton.hpp"

#include <algorithm>
#include <cmath>

#include "balance/smoothed_dual.hpp"
#include "balance/sweep.hpp"
#include "maskopt/linalg/schur.hpp"
#include "tune.hpp"

namespace maskopt::balancing {
namespace {

using Eigen::ArrayXd;
using Eigen::VectorXd;

// Lengths of steps are in bands, as a root mean square over the keys.
// After a step this short, Newton's method converges on a narrower band too.
TUNE(kShortStep, 0.2);
// The last step should leave less error than rounding the band will.
TUNE(kLastStep, 0.2);
TUNE(kNarrowing, 0.3);
// A band that keeps this share of its edges when narrowed is narrowed faster, and after
// kStallsBeforeJitter such times it is taken to hold ties.
TUNE(kStallShare, 0.8);
TUNE(kStallNarrowing, 0.25);
TUNE(kStallsBeforeJitter, 2);
// A key's step is limited to a radius that starts here, in bands, and adapts.
TUNE(kFirstRadius, 1.5);
TUNE(kLargestRadius, 1000);
// The sampled Hessian makes a closer solve pointless.
TUNE(kCgTolerance, 0.05);
TUNE(kCgSteps, 50);
// Infeasible problems never settle; the exact core takes over.
TUNE(kStepsPerBand, 16);
TUNE(kMostSteps, 100);

ArrayXd wide(const std::vector<float>& values) {
  return Eigen::Map<const Eigen::ArrayXf>(values.data(), std::ssize(values)).cast<double>();
}

Eigen::Map<ArrayXd> array(std::vector<double>& values) {
  return {values.data(), std::ssize(values)};
}

class Newton {
 public:
  Newton(const linalg::Source& source, const Degrees<float>& degrees, const linalg::Team& team,
         Estimate& estimate)
      : dual_(source, degrees.width, team),
        source_(source),
        team_(team),
        estimate_(estimate),
        min_load_(wide(degrees.min_load)),
        max_load_(wide(degrees.max_load)),
        has_slack_((min_load_ < max_load_).any()),
        radius_(ArrayXd::Constant(source.cols(), kFirstRadius)),
        surplus_(ArrayXd::Zero(source.cols())),
        step_(surplus_) {}

  /// Finds each key's surplus of load at the present prices.
  void evaluate(double slack) {
    dual_.evaluate(estimate_, static_cast<float>(slack));
    stiffness_ = dual_.stiffness.max(0.5 * dual_.loads.min(1)).max(0.01);
    if (has_slack_) shift_prices();
    wish_ = dual_.loads.array() + stiffness_ * array(estimate_.prices) / estimate_.band;
    earlier_surplus_ = std::exchange(surplus_, dual_.loads.array() - bounded(wish_));
  }

  /// Moves the keys that are too far from their loads for a linear model, if they matter.
  bool rescue() {
    const ArrayXd due = dual_.loads.array() - surplus_;
    const ArrayXd miss = surplus_.abs();
    TUNE(kLostReach, 0.02);
    TUNE(kLostShare, 0.15);
    const auto lost = (miss > 0.7 * due && due > 0 &&
                       dual_.stiffness < kLostReach * due.min(stiffness_.mean() + 1))
                          .eval();
    const double lost_load = lost.select(miss, 0.0).sum();
    if (lost_load < kLostShare * miss.sum() || lost_load < 0.1 * static_cast<double>(miss.size()))
      return false;
    std::vector<LostKey> keys;
    for (Index j = 0; j < miss.size(); ++j) {
      if (lost[j]) keys.push_back({j, static_cast<float>(due[j])});
    }
    sweep_keys(source_, keys, dual_.softness, estimate_);
    if (has_slack_) {
      // A price may not pass zero on its way to a bound that only one sign of price calls for.
      auto prices = array(estimate_.prices);
      const auto wrong = (wish_ >= max_load_).select(prices<0, prices> 0);
      prices = (lost && min_load_ < max_load_ && wrong && max_load_ - min_load_ > due / 2)
                   .select(0.0, prices);
    }
    forget_path();
    return true;
  }

  void forget_path() {
    step_.setZero();
    radius_.setConstant(kFirstRadius);
  }

  /// Takes back part of the last step if it went well past the minimum along its line.
  bool retreat() {
    const double before = (earlier_surplus_ * step_).sum();
    const double after = (surplus_ * step_).sum();
    if (!(before > 0 && after < -0.5 * before)) return false;
    const double kept = std::max(0.2, before / (before - after));
    move(kept - 1);
    step_ *= kept;
    row_step_ *= kept;
    surplus_ = earlier_surplus_;
    radius_ = (radius_ * kept).max(0.25);
    return true;
  }

  /// Solves for the step and takes it. Returns the number of conjugate gradient steps.
  int step() {
    // A key whose load may stay where a zero price puts it has that price.
    const auto pinned = (wish_ > min_load_ && wish_ < max_load_).eval();
    const ArrayXd prices = array(estimate_.prices) / estimate_.band;
    ArrayXd sampled = ArrayXd::Zero(prices.size());
    for (Offset e = 0; e < dual_.sample.edges(); ++e) {
      sampled[dual_.sample.columns[e]] += dual_.weights[e];
    }
    sampled *= dual_.stiffness.sum() / (sampled.sum() + 1e-9);
    // Damping holds a key to its radius, and stands for edges that the sample missed. Any more of
    // it would hold back whole clusters of keys.
    TUNE(kLeastDamping, 1e-3);
    TUNE(kDampShare, 0.1);
    const ArrayXd damping = (surplus_.abs() / radius_).max(0.3 * stiffness_) - sampled;
    const ArrayXd extra =
        damping.max(kLeastDamping * stiffness_ + kDampShare * surplus_.abs() / radius_);
    system_ = {dual_.sample.view(), dual_.weights, pinned.select(kInfinity, extra), {}, surplus_};
    auto solution = linalg::solve(system_, pinned.select(-prices, 0.0),
                                  {kCgTolerance, static_cast<int>(kCgSteps)}, team_);
    // A key's own part of the step is redone with its exact stiffness, and on the logarithm of
    // its load, which is much nearer to linear in the price than the load is.
    const ArrayXd load = dual_.loads.max(0.01 * (dual_.loads - surplus_)) + 1e-3;
    const ArrayXd due = (dual_.loads - surplus_).max(0.01 * load) + 1e-3;
    const ArrayXd own = (load * (load / due).cast<float>().log().cast<double>() / stiffness_)
                            .min(radius_)
                            .max(-radius_);
    const ArrayXd wanted = solution.columns.array() + own - surplus_ / (sampled + extra);
    adapt_radius(wanted);
    step_ = wanted.min(radius_).max(-radius_);
    spread_row_step(solution.rows);
    if (has_slack_) {
      // Crossing zero swaps one bound for the other, which takes up part of the step.
      const ArrayXd side = (wish_ >= max_load_).select(1.0, ArrayXd::Constant(prices.size(), -1));
      const ArrayXd ahead = side * (prices + step_);
      const ArrayXd toll = (max_load_ - min_load_) / stiffness_;
      step_ = pinned.select(0.0, side * (ahead.max(0) + (ahead + toll).min(0))) - prices;
      const auto zeroed = (step_ == -prices).eval();
      move(1);
      array(estimate_.prices) = zeroed.select(0.0, array(estimate_.prices));
    } else {
      move(1);
    }
    return solution.steps;
  }

  /// The last step's length in depths of the band. A common shift does not count, and a few keys
  /// on a long way count little.
  [[nodiscard]] double length() const {
    const double shift = step_.min(1).max(-1).mean();
    return (step_ - shift).abs().min(0.5).mean();
  }
  [[nodiscard]] double imbalance() const { return surplus_.abs().sum(); }
  [[nodiscard]] double free_edges() const { return dual_.free_edges; }

  /// Narrows the band, and carries prices and thresholds along the tangent of the path.
  int narrow(double factor) {
    TUNE(kTangent, 1);
    TUNE(kTangentTolerance, 0.1);
    system_.column_side = kTangent * (1 - factor) * dual_.drift;
    auto tangent = linalg::solve(system_, VectorXd::Zero(step_.size()),
                                 {kTangentTolerance, static_cast<int>(kCgSteps)}, team_);
    step_ = tangent.columns.array().min(1).max(-1);
    spread_row_step(tangent.rows);
    const ArrayXd before = array(estimate_.prices);
    move(1);
    auto prices = array(estimate_.prices);
    if (has_slack_) prices = (min_load_ < max_load_ && prices * before <= 0).select(0.0, prices);
    array(estimate_.thresholds) += (1 - factor) * estimate_.band * dual_.centres;
    estimate_.band *= factor;
    step_.setZero();
    radius_ = radius_.max(kFirstRadius);
    return tangent.steps;
  }

  /// Breaks ties with noise of about the band's width, which starts a new path.
  void add_jitter(double size) {
    estimate_.jitter = size;
    array(estimate_.thresholds) += estimate_.jitter / 2;
    forget_path();
  }

 private:
  [[nodiscard]] ArrayXd bounded(const ArrayXd& loads) const {
    return loads.max(min_load_).min(max_load_);
  }

  void move(double share) {
    array(estimate_.prices) += share * estimate_.band * step_;
    array(estimate_.thresholds) += share * estimate_.band * row_step_;
  }

  void spread_row_step(const VectorXd& sampled) {
    row_step_.setZero(source_.rows());
    row_step_(dual_.sample_rows) = sampled.array().min(radius_.maxCoeff()).max(-radius_.maxCoeff());
  }

  /// A key that went its full radius and still wants to go on may go further.
  void adapt_radius(const ArrayXd& wanted) {
    TUNE(kGrow, 2.5);
    const ArrayXd onward = wanted * step_ / radius_.square();
    radius_ = (onward > 0.5)
                  .select((kGrow * radius_).min(kLargestRadius),
                          (onward < -0.25).select((radius_ / kGrow).max(0.25), radius_));
  }

  /// Adds to all prices the amount at which the loads that they call for have the right total.
  /// No share changes, so the Hessian cannot see this direction.
  void shift_prices() {
    const ArrayXd wish =
        dual_.loads.array() + stiffness_ * array(estimate_.prices) / estimate_.band;
    const double total = std::clamp(dual_.loads.sum(), min_load_.sum(), max_load_.sum());
    const auto miss = [&](double shift) {
      return (wish + shift * stiffness_).max(min_load_).min(max_load_).sum() - total;
    };
    // Half an edge is close enough, and keeps a flat stretch from moving the prices for nothing.
    const double first = miss(0);
    if (std::abs(first) < 0.5) return;
    const double sign = first > 0 ? -1 : 1;
    double near = 0;
    double far = std::abs(first) / stiffness_.sum();
    double short_by = 0;
    for (int k = 0; k < 64 && (short_by = -sign * miss(sign * far)) >= 0.5; ++k) {
      near = std::exchange(far, 4 * far);
    }
    if (short_by >= 0.5) return;
    for (int k = 0; k < 40 && (short_by < 0.1 || far - near > 1); ++k) {
      const double middle = (near + far) / 2;
      const double left = -sign * miss(sign * middle);
      if (left >= 0.5) {
        near = middle;
      } else {
        far = middle;
        short_by = left;
      }
      if (far - near < 1e-3) break;
    }
    array(estimate_.prices) += sign * far * estimate_.band;
    array(estimate_.thresholds) -= sign * far * estimate_.band;
  }

  SmoothedDual dual_;
  const linalg::Source& source_;
  const linalg::Team& team_;
  Estimate& estimate_;
  ArrayXd min_load_;
  ArrayXd max_load_;
  bool has_slack_;
  ArrayXd radius_;
  ArrayXd stiffness_;  ///< The load that a key loses for each band that its price rises.
  ArrayXd wish_;       ///< The load that a key would have at a zero price.
  ArrayXd surplus_;
  ArrayXd earlier_surplus_;
  ArrayXd step_;
  ArrayXd row_step_;
  linalg::SchurSystem system_;
};

}  // namespace

Arrival follow_path(const Problem& problem, const linalg::Source& source,
                    const Degrees<float>& degrees, const Leg& leg, Estimate& estimate) {
  Newton newton(source, degrees, problem.team, estimate);
  const ArrayXd origin = array(estimate.prices);
  TUNE(kSlack, 0.1);
  double slack = 2 * kSlack;
  double first_edges = 0;
  double edges_before = kInfinity;  // On the band before this one.
  int stalls = 0;
  int next_rescue = 0;
  int steps_on_band = 0;
  for (int steps = 0; steps < kMostSteps && steps_on_band < kStepsPerBand; ++steps) {
    newton.evaluate(slack);
    ++steps_on_band;
    const double edges = newton.free_edges();
    first_edges = std::max(first_edges, edges);
    Iteration record{estimate.band, edges, newton.imbalance()};
    const bool retreated = newton.retreat();
    if (!retreated && steps >= next_rescue && !std::isfinite(leg.leash) && newton.rescue()) {
      next_rescue = steps + 2;
      if (leg.first && edges_before == kInfinity && source.rows() == problem.rows()) {
        Estimate measured = estimate;
        measure_scale(problem, measured);
        if (measured.band < estimate.band / 4) estimate = std::move(measured);
      }
      record.cg_steps = 0;
      record.write(problem.log, "sweep", leg.first_fraction);
      slack = 2 * kSlack;
      continue;
    }
    record.cg_steps = retreated ? 0 : newton.step();
    record.price_change = newton.length() * estimate.band;
    const double done = std::log((2 + first_edges) / (1 + edges)) /
                        std::log((2 + first_edges) / (1 + std::min(edges, leg.free_edges)));
    record.write(problem.log, leg.stage, std::lerp(leg.first_fraction, leg.last_fraction, done));
    slack = kSlack;
    if (retreated) continue;

    if (std::isfinite(leg.leash)) {
      const ArrayXd moved = array(estimate.prices) - origin;
      const auto strays = ((moved - moved.mean()).abs() > leg.leash).count();
      if (strays > source.cols() / 100) return Arrival::leashed;
    }
    if (edges <= leg.free_edges) {
      if (newton.length() <= kLastStep ||
          (steps_on_band >= 4 && newton.imbalance() < 2 * source.cols()))
        return Arrival::arrived;
      continue;
    }
    TUNE(kStalledStep, 0.15);
    const bool stalled = edges > kStallShare * edges_before && estimate.jitter == 0;
    TUNE(kPatience, 6);
    const bool balanced = newton.imbalance() < 0.02 * edges ||
                          (edges_before < kInfinity && steps_on_band >= kPatience &&
                           newton.imbalance() < 0.3 * edges);
    if (balanced || newton.length() <= (stalled ? kStalledStep : kShortStep)) {
      stalls = stalled ? stalls + 1 : 0;
      edges_before = edges;
      steps_on_band = 0;
      TUNE(kFastest, 0.12);
      TUNE(kPace, 3);
      const double wanted = 0.8 * leg.free_edges / edges;
      const double safe = std::clamp(kPace * newton.length(), 1.0 * kFastest, 1.0 * kNarrowing);
      const double band = estimate.band;
      newton.narrow(stalls > 0 ? kStallNarrowing : std::clamp(wanted, safe, 0.6));
      if (stalls >= kStallsBeforeJitter) {
        TUNE(kJitter, 1);
        newton.add_jitter(kJitter * band);
        stalls = 0;
      }
      slack = 2 * kSlack;
    }
  }
  return Arrival::gave_up;
}

}  // namespace maskopt::balancing
