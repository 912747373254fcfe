#include "balance/newton.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace maskopt::balancing {
namespace {

using Eigen::ArrayXd;

// No price moves further than a radius, which starts here and follows how well steps turn out.
constexpr double kFirstRadius = 1.6;
constexpr double kLeastRadius = 0.25;
constexpr double kLargestRadius = 1000;
// The radius grows by this much after a step that left kUndershoot of its slope.
constexpr double kRadiusGrowth = 3;
constexpr double kUndershoot = 0.6;
// A step is cut back if the slope along it has turned by this share.
constexpr double kOvershoot = 0.5;
// A key whose scores lie far apart may always move by this many of its spacings, or by as many as
// change its load by that share.
constexpr double kSpacingsPerStep = 3;
constexpr double kLoadPerStep = 0.05;
// This share of the stiffness keeps a balanced cluster with no outside pairs from wandering.
constexpr double kLeastDamping = 0.003;
// This share leaves clusters nearly where they are.
constexpr double kLocalDamping = 1;
// The sampled Hessian makes a closer solve pointless.
constexpr double kCgTolerance = 0.07;
constexpr double kTangentTolerance = 0.1;
constexpr int kCgSteps = 50;
// Damping by this share of the drift keeps the step along the tangent short.
constexpr double kTangentDamping = 0.3;
// How far a threshold may have moved, after a Newton step and after any other change.
constexpr float kShortSlack = 0.1F;
constexpr float kLongSlack = 0.25F;
// A key is lost if its load is this far off and its stiffness this faint, as shares of its due.
constexpr double kLostMiss = 0.7;
constexpr double kLostStiffness = 0.02;
// A sweep pays when lost keys hold this share of the imbalance.
constexpr double kLostShare = 0.15;
// A key lags if it misses this many edges, and more than it would gain over this many bands.
constexpr double kLaggingMiss = 5;
constexpr double kLaggingBands = 1;
// Lagging keys are worth a sweep once they miss this many edges in all.
constexpr double kLeastLagging = 16;
// A cluster that takes a long step is taken to leave this share of its surplus.
constexpr double kClusterDoubt = 0.2;

ArrayXd widen(const std::vector<float>& values) {
  return Eigen::Map<const Eigen::ArrayXf>(values.data(), std::ssize(values)).cast<double>();
}

/// The step that mends each key's load alone. It is Newton's on the logarithm of the load, which is
/// much nearer to linear in the price than the load is.
ArrayXd own_step(const ArrayXd& loads, const ArrayXd& surplus, const ArrayXd& stiffness) {
  const ArrayXd load = loads.max(0.01 * (loads - surplus)) + 1e-3;
  const ArrayXd due = (loads - surplus).max(0.01 * load) + 1e-3;
  return load * (load / due).cast<float>().log().cast<double>() / stiffness;
}

}  // namespace

Newton::Newton(const linalg::Source& source, const Degrees<float>& degrees,
               const linalg::Team& team, Estimate& estimate)
    : dual_(source, degrees.width, team),
      source_(source),
      team_(team),
      estimate_(estimate),
      min_load_(widen(degrees.min_load)),
      max_load_(widen(degrees.max_load)),
      has_slack_((min_load_ < max_load_).any()),
      radius_(kFirstRadius),
      surplus_(ArrayXd::Zero(source.cols())),
      step_(surplus_) {}

ArrayXd Newton::prices_in_bands() const { return as_array(estimate_.prices) / estimate_.band; }

void Newton::evaluate() {
  dual_.evaluate(estimate_, thresholds_fresh_ ? kShortSlack : kLongSlack);
  stiffness_ = dual_.stiffness.max(0.5 * dual_.loads.min(1)).max(0.01);
  // A key with no load has no stiffness now, but would have the usual one at its bounds.
  const ArrayXd response = stiffness_.max(stiffness_.mean());
  wish_ = dual_.loads + response * prices_in_bands();
  if (has_slack_) shift_prices(response);
  earlier_surplus_ = std::exchange(surplus_, dual_.loads - wish_.max(min_load_).min(max_load_));
}

/// Adds to all prices the amount at which the loads that they call for have the right total. No
/// share changes, so the Hessian cannot see this direction.
void Newton::shift_prices(const ArrayXd& response) {
  const double total = std::clamp(dual_.loads.sum(), min_load_.sum(), max_load_.sum());
  const auto miss = [&](double shift) {
    return (wish_ + shift * response).max(min_load_).min(max_load_).sum() - total;
  };
  // The least shift that misses by under a quarter of an edge, by widening and then bisection.
  constexpr double kCloseEnough = 0.25;
  const double first = miss(0);
  const auto too_short = [&](double shift) {
    return miss(shift) * std::copysign(1, first) > kCloseEnough;
  };
  if (std::abs(first) <= kCloseEnough) return;
  double near = 0;
  double far = -first / response.sum();
  for (int widenings = 0; too_short(far); ++widenings) {
    if (widenings == 64) return;
    near = std::exchange(far, 4 * far);
  }
  for (int halvings = 0; halvings < 40 && std::abs(far - near) > 1e-3; ++halvings) {
    const double middle = (near + far) / 2;
    (too_short(middle) ? near : far) = middle;
  }
  as_array(estimate_.prices) += far * estimate_.band;
  as_array(estimate_.thresholds) -= far * estimate_.band;
  wish_ += far * response;
}

bool Newton::retreat() {
  const double before = (earlier_surplus_ * step_).sum();
  const double after = (surplus_ * step_).sum();
  if (!(before > 0)) return false;
  if (after > kUndershoot * before) radius_ = std::min(kRadiusGrowth * radius_, kLargestRadius);
  if (after >= -kOvershoot * before) return false;
  const double kept = std::max(0.2, before / (before - after));
  move(kept - 1);
  step_ *= kept;
  row_step_ *= kept;
  surplus_ = earlier_surplus_;
  radius_ = std::max(radius_ * kept, kLeastRadius);
  return true;
}

std::vector<LostKey> Newton::lost_keys(Lost kind) const {
  const double usual_stiffness = stiffness_.mean() + 1;
  std::vector<LostKey> lost;
  double lost_load = 0;
  for (Index j = 0; j < surplus_.size(); ++j) {
    const double due = dual_.loads[j] - surplus_[j];
    const double miss = std::abs(surplus_[j]);
    const bool hopeless = miss > kLostMiss * due &&
                          dual_.stiffness[j] < kLostStiffness * std::min(due, usual_stiffness);
    const bool lagging = miss > std::max(kLaggingMiss, kLaggingBands * dual_.stiffness[j]);
    if (due <= 0 || (kind == Lost::hopeless && !hopeless) || (kind == Lost::lagging && !lagging))
      continue;
    // A price that passes zero calls for the other bound, which may be a long way off.
    const bool one_sided = max_load_[j] - min_load_[j] > due / 2;
    lost.push_back(
        {j, static_cast<float>(due), one_sided ? (wish_[j] >= max_load_[j] ? 1 : -1) : 0});
    lost_load += miss;
  }
  const double least = kind == Lost::hopeless
                           ? kLostShare * std::max<double>(imbalance(), source_.cols())
                           : kLeastLagging;
  if (lost_load < least) lost.clear();
  return lost;
}

Eigen::ArrayX<bool> Newton::pinned_keys() const { return wish_ > min_load_ && wish_ < max_load_; }

Joining Newton::join_clusters() {
  const Joining joining =
      balancing::join_clusters(source_, dual_, surplus_, pinned_keys(), team_, estimate_);
  if (joining != Joining::moved) return joining;
  forget_step();
  radius_ = kFirstRadius;
  return joining;
}

void Newton::forget_step() {
  step_.setZero();
  thresholds_fresh_ = false;
}

int Newton::step(bool local) {
  const auto pinned = pinned_keys();
  const ArrayXd prices = prices_in_bands();
  sampled_.setZero(prices.size());
  for (Offset e = 0; e < dual_.sample.edges(); ++e) {
    sampled_[dual_.sample.columns[e]] += dual_.weights[e];
  }
  sampled_ *= dual_.stiffness.sum() / (sampled_.sum() + 1e-9);

  // Damping holds keys to the radius without tearing clusters apart, as clipping would. It also
  // stands for the pairs of a key that the sample missed.
  const auto spacings = (kLoadPerStep * (dual_.loads - surplus_)).max(kSpacingsPerStep);
  const ArrayXd radius = (spacings / estimate_.band * as_array(estimate_.key_spacing)).max(radius_);
  const ArrayXd damping =
      (surplus_.abs() / radius +
       (local ? kLocalDamping : kLeastDamping / std::max(radius_, 1.0)) * stiffness_)
          .max(0.3 * stiffness_ - sampled_);
  system_ = {dual_.sample.view(), dual_.weights, pinned.select(kInfinity, damping), {}, surplus_};
  const auto solution = linalg::solve(system_, pinned.select(-prices, 0.0),
                                      {kCgTolerance / dual_.detail, kCgSteps}, team_);

  // Each key's own part of the step is redone without the sampling and the damping.
  const ArrayXd own = own_step(dual_.loads, surplus_, stiffness_).min(radius).max(-radius);
  ArrayXd step = solution.columns.array() + own - surplus_ / (sampled_ + damping);
  if (has_slack_) {
    // Crossing zero swaps one bound for the other, which takes up part of the step.
    const ArrayXd side = 2 * (wish_ >= max_load_).cast<double>() - 1;
    const ArrayXd ahead = side * (prices + step);
    const ArrayXd toll = (max_load_ - min_load_) / stiffness_;
    step = pinned.select(0.0, side * (ahead.max(0) + (ahead + toll).min(0))) - prices;
  }
  const auto zeroed = (step == -prices).eval();
  take(std::move(step), solution.rows);
  as_array(estimate_.prices) = zeroed.select(0.0, as_array(estimate_.prices));
  thresholds_fresh_ = true;
  return solution.steps;
}

void Newton::narrow(double factor) {
  const ArrayXd drift = (1 - factor) * dual_.drift;
  const ArrayXd damping = kTangentDamping * drift.abs();
  system_.column_side = drift;
  system_.column_extra += damping.matrix();
  const auto tangent = linalg::solve(system_, Eigen::VectorXd::Zero(step_.size()),
                                     {kTangentTolerance / dual_.detail, kCgSteps}, team_);
  const auto extra = system_.column_extra.array();
  const ArrayXd own = extra.isInf().select(
      0.0, drift / (stiffness_ + 0.5 * drift.abs()) - drift / (sampled_ + extra));
  const ArrayXd before = as_array(estimate_.prices);
  take(tangent.columns.array() + own, tangent.rows);
  auto prices = as_array(estimate_.prices);
  if (has_slack_) prices = (min_load_ < max_load_ && prices * before <= 0).select(0.0, prices);
  as_array(estimate_.thresholds) += (1 - factor) * estimate_.band * dual_.centres;
  begin_band(factor);
}

Newton::Point Newton::point() const {
  return {as_array(estimate_.prices), as_array(estimate_.thresholds), estimate_.band};
}

void Newton::extrapolate(const Point& earlier, double factor) {
  const double share = (1 - factor) * estimate_.band / (earlier.band - estimate_.band);
  auto prices = as_array(estimate_.prices);
  auto thresholds = as_array(estimate_.thresholds);
  prices = pinned_keys().select(0.0, prices + share * (prices - earlier.prices));
  thresholds += share * (thresholds - earlier.thresholds);
  begin_band(factor);
}

void Newton::begin_band(double factor) {
  estimate_.band *= factor;
  step_.setZero();
  radius_ = kFirstRadius;
  thresholds_fresh_ = false;
}

void Newton::take(ArrayXd step, const Eigen::VectorXd& sampled_row_step) {
  step_ = std::move(step);
  row_step_.setZero(source_.rows());
  row_step_(dual_.sample_rows) = sampled_row_step;
  move(1);
}

void Newton::move(double share) {
  as_array(estimate_.prices) += share * estimate_.band * step_;
  as_array(estimate_.thresholds) += share * estimate_.band * row_step_;
}

double Newton::length() const {
  const double shift = step_.min(1).max(-1).mean();
  return (step_ - shift).abs().min(0.5).mean();
}

double Newton::leftover() const {
  // A step removes about all of a surplus if it is short, and an unknown part if it is long.
  const ArrayXd doubt = (step_ - step_.min(1).max(-1).mean()).abs().min(1);
  const double keys = (surplus_.abs() * doubt - 2).max(0).sum();
  const double clusters = (doubt > 0.4).select(surplus_ * step_.sign(), 0.0).sum();
  return std::max(keys, kClusterDoubt * clusters);
}

}  // namespace maskopt::balancing
