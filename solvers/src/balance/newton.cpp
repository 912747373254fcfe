#include "balance/newton.hpp"

#include <algorithm>
#include <cmath>

#include "balance/smoothed_dual.hpp"
#include "maskopt/linalg/schur.hpp"
#include "tune.hpp"

namespace maskopt::balancing {
namespace {

using Eigen::ArrayXd;
using Eigen::VectorXd;

// Lengths of steps are in bands, as a root mean square over the keys.
// After a step this short, Newton's method converges on a narrower band too.
TUNE(kShortStep, 0.3);
// The last step should leave less error than rounding the band will.
TUNE(kLastStep, 0.3);
TUNE(kNarrowing, 0.3);
// A band that keeps this share of its edges when narrowed is narrowed faster, and after
// kStallsBeforeJitter such times it is taken to hold ties.
TUNE(kStallShare, 0.75);
TUNE(kStallNarrowing, 0.1);
TUNE(kStallsBeforeJitter, 3);
// A key's step is limited to a radius that starts here, in bands, and adapts.
TUNE(kFirstRadius, 2);
TUNE(kLargestRadius, 1000);
// The sampled Hessian makes a closer solve pointless.
TUNE(kCgTolerance, 0.1);
TUNE(kCgSteps, 50);
// Infeasible problems never settle; the exact core takes over.
TUNE(kStepsPerBand, 16);
TUNE(kMostSteps, 100);

ArrayXd wide(const std::vector<float>& values) {
  return Eigen::Map<const Eigen::ArrayXf>(values.data(), std::ssize(values)).cast<double>();
}

Eigen::Map<ArrayXd> array(std::vector<double>& values) { return {values.data(), std::ssize(values)}; }

class Newton {
 public:
  Newton(const linalg::Source& source, const Degrees<float>& degrees, const linalg::Team& team,
         Estimate& estimate)
      : dual_(source, degrees.width, team),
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
    stiffness_ = wide(estimate_.key_degrees).max(0.5);
    if (has_slack_) shift_prices();
    wish_ = dual_.loads.array() + stiffness_ * array(estimate_.prices) / estimate_.band;
    earlier_surplus_ = std::exchange(surplus_, dual_.loads.array() - bounded(wish_));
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
    adapt_radius();
    // A key whose load may stay where a zero price puts it has that price.
    const auto pinned = (wish_ > min_load_ && wish_ < max_load_).eval();
    const ArrayXd prices = array(estimate_.prices) / estimate_.band;
    ArrayXd sampled = ArrayXd::Zero(prices.size());
    for (Offset e = 0; e < dual_.sample.edges(); ++e) {
      sampled[dual_.sample.columns[e]] += dual_.weights[e];
    }
    // The first term holds a key to its radius; the second stands for edges that the sample missed.
    const ArrayXd damping = surplus_.abs() / radius_ + (0.3 * stiffness_ - sampled).max(1e-4);
    const linalg::SchurSystem system{
        dual_.sample.view(), dual_.weights, pinned.select(kInfinity, damping), {}, surplus_};
    auto solution = linalg::solve(system, pinned.select(-prices, 0.0),
                                  {kCgTolerance, static_cast<int>(kCgSteps)}, team_);
    step_ = solution.columns.array().min(2 * radius_).max(-2 * radius_);
    row_step_ = solution.rows;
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

  /// The last step's length in bands, a common shift aside.
  [[nodiscard]] double length() const { return std::sqrt((step_ - step_.mean()).square().mean()); }
  [[nodiscard]] double imbalance() const { return surplus_.abs().sum(); }
  [[nodiscard]] double free_edges() const { return dual_.free_edges; }

  /// Narrows the band, and carries prices and thresholds along the secant of the path.
  void narrow(double factor) {
    auto prices = array(estimate_.prices);
    auto thresholds = array(estimate_.thresholds);
    Point here{estimate_.band, prices, thresholds};
    estimate_.band *= factor;
    if (behind_.band > 0) {
      TUNE(kSecant, 1);
      const double ahead = kSecant * (here.band - estimate_.band) / (behind_.band - here.band);
      prices += ahead * (here.prices - behind_.prices);
      if (has_slack_) prices = (min_load_ < max_load_ && prices * here.prices <= 0).select(0.0, prices);
      thresholds += ahead * (here.thresholds - behind_.thresholds);
    }
    behind_ = std::move(here);
    step_.setZero();
    radius_ = radius_.max(kFirstRadius);
  }

  /// Breaks ties with noise of about the band's width, which starts a new path.
  void add_jitter() {
    estimate_.jitter = estimate_.band;
    array(estimate_.thresholds) += estimate_.jitter / 2;
    behind_.band = 0;
    step_.setZero();
  }

 private:
  struct Point {
    double band = 0;
    ArrayXd prices;
    ArrayXd thresholds;
  };

  [[nodiscard]] ArrayXd bounded(const ArrayXd& loads) const {
    return loads.max(min_load_).min(max_load_);
  }

  void move(double share) {
    array(estimate_.prices) += share * estimate_.band * step_;
    for (Index k = 0; k < row_step_.size(); ++k) {
      estimate_.thresholds[dual_.sample_rows[k]] += share * estimate_.band * row_step_[k];
    }
  }

  /// A key that went its full radius and still wants to go on may go further.
  void adapt_radius() {
    const ArrayXd progress = surplus_ * earlier_surplus_;
    const auto unmoved = progress > 0.5 * earlier_surplus_.square() && step_.abs() > radius_ / 2;
    const auto overshot = progress < -0.5 * earlier_surplus_.square() && step_.abs() > radius_ / 2;
    radius_ = unmoved.select((3 * radius_).min(kLargestRadius),
                             overshot.select((radius_ / 3).max(0.25), radius_));
  }

  /// Adds to all prices the amount at which the loads that they call for have the right total.
  /// No share changes, so the Hessian cannot see this direction.
  void shift_prices() {
    const ArrayXd wish = dual_.loads.array() + stiffness_ * array(estimate_.prices) / estimate_.band;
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
  VectorXd row_step_;
  Point behind_;
};

}  // namespace

Arrival follow_path(const Problem& problem, const linalg::Source& source,
                    const Degrees<float>& degrees, const Leg& leg, Estimate& estimate) {
  Newton newton(source, degrees, problem.team, estimate);
  const ArrayXd origin = array(estimate.prices);
  TUNE(kSlack, 0.25);
  double slack = 2 * kSlack;
  double first_edges = 0;
  double edges_before = kInfinity;  // On the band before this one.
  int stalls = 0;
  int steps_on_band = 0;
  for (int steps = 0; steps < kMostSteps && steps_on_band < kStepsPerBand; ++steps) {
    newton.evaluate(slack);
    ++steps_on_band;
    const double edges = newton.free_edges();
    first_edges = std::max(first_edges, edges);
    Iteration record{estimate.band, edges, newton.imbalance()};
    const bool retreated = newton.retreat();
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
      if (newton.length() <= kLastStep) return Arrival::arrived;
    } else if (newton.length() <= kShortStep) {
      stalls = edges > kStallShare * edges_before ? stalls + 1 : 0;
      edges_before = edges;
      steps_on_band = 0;
      if (stalls >= kStallsBeforeJitter && estimate.jitter == 0) {
        newton.add_jitter();
        stalls = 0;
        edges_before = kInfinity;
      }
      const double wanted = 0.8 * leg.free_edges / edges;
      newton.narrow(stalls > 0 ? kStallNarrowing : std::clamp(wanted, 1.0 * kNarrowing, 0.6));
      slack = 2 * kSlack;
    }
  }
  return Arrival::gave_up;
}

}  // namespace maskopt::balancing
