#include "transport/path.hpp"

#include <algorithm>
#include <cmath>

namespace maskopt::transporting {
namespace {

// The first barrier over the blur. A start nearer the boundary takes shorter steps.
constexpr double kFirstBarrier = 0.4;
// A step aims at no less than this share of the barrier.
constexpr double kCentring = 0.2;
// The barrier waits while the residual is above the inverse of this.
constexpr double kLag = 5;
// The share of the edges that a step may run into the boundary.
constexpr double kBlocked = 0.01;
// Such an edge keeps this share of its mass or slack.
constexpr double kKept = 0.2;
// No edge carries more than this many capacities, however poor a step is.
constexpr double kMostCapacities = 30;
// An edge's mass × slack stays above this share of its aim.
constexpr double kOffCentre = 0.03;
// The bounds on a row's stretch.
constexpr double kLeastStretch = 0.3;
constexpr double kMostStretch = 1e4;
// A column that gets no mass rises by this many blurs in a step. In space, errors add up further.
constexpr double kReach = 10;
constexpr double kSpatialReach = 100;
// A rough direction serves: its residual shrinks by the first factor, and its error's energy ends
// below the second times the barrier. The next step corrects what a capped solve leaves.
constexpr double kCgTolerance = 0.05;
constexpr double kCgError = 0.003;
constexpr int kCgSteps = 100;
// The diagonal alone needs more, and is there to be counted.
constexpr int kDiagonalCgSteps = 5000;
// Until the barrier is this share of the blur, weights are even enough for diagonal scaling.
constexpr double kForestBelow = 0.03;
// Pricing adds at most this many pairs a row, each with this share of its central mass.
constexpr int kPriced = 3;
constexpr double kNewShare = 0.05;
// An edge is pruned once its slack is this many barriers and that many blurs above its row's least.
constexpr double kPruneBarriers = 20;
constexpr double kPruneBlurs = 1.5;
// An edge is gathered and scattered, which costs about as much as this many SIMD reads.
constexpr Offset kWorkPerEdge = 8;

}  // namespace

Path::Path(const Pairs& pairs, const Masses& masses, Iterate& iterate, bool cold, const Team& team)
    : pairs_(pairs),
      masses_(masses),
      total_(masses.source.sum()),
      team_(team),
      edges_(iterate.edges),
      duals_(iterate.duals),
      unit_(iterate.blur),
      barrier_(kFirstBarrier * unit_),
      slack_(edges_.size()) {
  measure_scales();
  if (cold && edges_.size() > 0) {
    const auto [least, most] = std::ranges::minmax(edges_.cost);
    duals_ = {zero_potentials(masses.source).array() + least, zero_potentials(masses.target)};
    std::ranges::fill(edges_.mass, 0);
    barrier_ = std::max(barrier_, kFirstBarrier * (most - least) / stretch_.mean());
  }
  duals_.f -= barrier_ * stretch_;
  edges_.for_each([&](Index i, Index j, Offset e) {
    slack_[e] = std::max(reduced(i, edges_[e]), barrier_ * stretch_[i]);
    edges_.mass[e] = std::max(edges_.mass[e], barrier_ * stretch_[i] * capacity(i, j) / slack_[e]);
  });
}

void Path::measure_scales() {
  stretch_ = VectorXd::Ones(edges_.rows());
  ridge_ = VectorXd::Constant(edges_.pattern.cols, kLeastStretch);
  for (Index i = 0; i < edges_.rows(); ++i) {
    // The median is not swayed by stand-ins for forbidden pairs.
    const auto row = std::span(slack_).subspan(edges_.begin(i), edges_.end(i) - edges_.begin(i));
    if (row.empty()) continue;
    for (Offset e = edges_.begin(i); e < edges_.end(i); ++e) slack_[e] = reduced(i, edges_[e]);
    const auto middle = row.begin() + std::ssize(row) / 2;
    std::ranges::nth_element(row, middle);
    stretch_[i] = std::clamp(*middle / unit_, kLeastStretch, kMostStretch);
    for (const Index j : edges_.pattern.row(i)) ridge_[j] = std::max(ridge_[j], stretch_[i]);
  }
  ridge_ =
      masses_.target.cwiseQuotient(ridge_) / (total_ * (pairs_.spatial() ? kSpatialReach : kReach));
}

void Path::step(Preconditioner preconditioner, Iteration& record) {
  const double centring = std::max(kCentring, std::min(1.0, 1 - length_ + kLag * residual_));
  const double aim = centring * barrier_;
  const linalg::SchurSystem system = linearise(aim);
  const bool forest = preconditioner == Preconditioner::automatic
                          ? progress() < kForestBelow
                          : preconditioner == Preconditioner::forest;
  const int most_steps = preconditioner == Preconditioner::diagonal ? kDiagonalCgSteps : kCgSteps;
  const linalg::SchurSolution move =
      solve(system, VectorXd::Zero(edges_.pattern.cols),
            {kCgTolerance, most_steps, forest, kPowerSteps, kCgError * barrier_ * unit_}, team_);
  length_ = damping(move);
  advance(aim, move, record);
  record.active_edges = static_cast<double>(edges_.size());
  record.step = length_;
  record.cg_steps = move.steps;
  record.forest = forest ? 1 : 0;
  record.sigma_max = move.coupling;
}

void Path::renew(Iteration& record) {
  const Index count = kPriced * row_share(masses_);
  const Edges found = pairs_.price(duals_, {0, count}, team_);
  const double far = std::max(kPruneBarriers * barrier_, kPruneBlurs * unit_);
  Edges next(edges_.pattern.cols);
  std::vector<double> slack;
  next.reserve(edges_.size() + found.size());
  slack.reserve(edges_.size() + found.size());
  Offset added = 0;
  const auto admit = [&](Index i, Edge edge) {
    slack.push_back(std::max(barrier_ * stretch_[i], -reduced(i, edge)));
    edge.mass = barrier_ * stretch_[i] * capacity(i, edge.column) / slack.back() * kNewShare;
    next.add(edge);
    ++added;
  };
  for (Index i = 0; i < edges_.rows(); ++i) {
    Offset other = found.begin(i);
    double nearest = kInfinity;
    for (Offset e = edges_.begin(i); e < edges_.end(i); ++e) nearest = std::min(nearest, slack_[e]);
    for (Offset e = edges_.begin(i); e < edges_.end(i); ++e) {
      const Edge edge = edges_[e];
      for (; other < found.end(i) && found[other].column <= edge.column; ++other) {
        if (found[other].column < edge.column) admit(i, found[other]);
      }
      if (slack_[e] > nearest + far * stretch_[i] &&
          edge.mass * kPruneBarriers < capacity(i, edge.column) &&
          reduced(i, edge) > far * stretch_[i]) {
        continue;
      }
      next.add(edge);
      slack.push_back(slack_[e]);
    }
    while (other < found.end(i)) admit(i, found[other++]);
    next.end_row();
  }
  record.added = static_cast<double>(added);
  record.pruned = static_cast<double>(edges_.size() + added - next.size());
  edges_ = std::move(next);
  slack_ = std::move(slack);
}

void Path::round() {
  edges_.for_each([&](Index i, Index j, Offset e) {
    if (!(edges_.mass[e] / capacity(i, j) > slack_[e] / (unit_ * stretch_[i]))) edges_.mass[e] = 0;
  });
}

linalg::Blocks Path::blocks() const {
  return linalg::Blocks::split(edges_.rows(), kWorkPerEdge * edges_.size(), edges_.pattern.cols);
}

linalg::SchurSystem Path::linearise(double aim) {
  const linalg::Blocks cut = blocks();
  const double to_weight = unit_ / total_;
  weights_.resize(edges_.size());
  base_.resize(edges_.size());
  VectorXd rows = masses_.source;
  columns_.setZero(edges_.pattern.cols, cut.count);
  team_.run(cut.count, [&](int b) {
    double* columns = columns_.col(b).data();
    edges_.for_each(cut.begin(b), cut.end(b), [&](Index i, Index j, Offset e) {
      const double inverse = 1 / slack_[e];
      const double weight = edges_.mass[e] * inverse;
      weights_[e] = static_cast<float>(weight * to_weight);
      base_[e] = aim * stretch_[i] * capacity(i, j) * inverse -
                 weight * (reduced(i, edges_[e]) - slack_[e]);
      rows[i] -= base_[e];
      columns[j] += base_[e];
    });
  });
  return {edges_.pattern.view(), weights_, ridge_, rows * to_weight,
          (masses_.target - columns_.rowwise().sum()) * to_weight};
}

Path::Change Path::change(Index i, Index j, Offset e, const linalg::SchurSolution& move) const {
  const double rise = move.rows[i] + move.columns[j];
  return {base_[e] + weights_[e] * (total_ / unit_) * rise - edges_.mass[e],
          reduced(i, edges_[e]) - rise - slack_[e]};
}

/// The step at which a small share of the edges would reach the boundary. Those are held back one
/// by one, since stopping at the first would take many times as many steps.
double Path::damping(const linalg::SchurSolution& move) const {
  constexpr Index kSampledRows = 128;
  std::vector<double> speeds;
  for (Index i = 0; i < edges_.rows(); i += 1 + edges_.rows() / kSampledRows) {
    edges_.for_each(i, i + 1, [&](Index /*i*/, Index j, Offset e) {
      const Change by = change(i, j, e, move);
      speeds.push_back(std::min(by.mass / edges_.mass[e], by.slack / slack_[e]));
    });
  }
  if (speeds.empty()) return 1;
  const auto at = speeds.begin() + static_cast<Offset>(kBlocked * speeds.size());
  std::ranges::nth_element(speeds, at);
  return *at < -1 ? -1 / *at : 1;
}

void Path::advance(double aim, const linalg::SchurSolution& move, Iteration& record) {
  const linalg::Blocks cut = blocks();
  VectorXd rows = masses_.source;
  columns_.setZero();
  // For each block: Σ mass × slack, Σ capacity and Σ mass × the slack's error.
  Eigen::Matrix3Xd sums(3, cut.count);
  team_.run(cut.count, [&](int b) {
    double* columns = columns_.col(b).data();
    double gap = 0;
    double room = 0;
    double error = 0;
    edges_.for_each(cut.begin(b), cut.end(b), [&](Index i, Index j, Offset e) {
      const Change by = change(i, j, e, move);
      const double most = capacity(i, j);
      const double wanted = slack_[e] + by.slack;
      double& mass = edges_.mass[e];
      mass = std::min(std::max(mass + length_ * by.mass, kKept * mass), kMostCapacities * most);
      slack_[e] = std::max(slack_[e] + length_ * by.slack, kKept * slack_[e]);
      // An edge far below the path would block the next step, so its smaller side is raised.
      const double floor = kOffCentre * aim * stretch_[i] * most;
      if (mass * slack_[e] < floor) {
        if (mass * unit_ * stretch_[i] < slack_[e] * most) {
          mass = std::min(floor / slack_[e], most);
        } else {
          slack_[e] = floor / mass;
        }
      }
      rows[i] -= mass;
      columns[j] += mass;
      gap += mass * slack_[e];
      room += most * stretch_[i];
      error += mass * std::abs(wanted - (1 - length_) * by.slack - slack_[e]);
    });
    sums.col(b) << gap, room, error;
  });
  duals_.f += length_ * move.rows;
  duals_.g += length_ * move.columns;
  const Eigen::Vector3d sum = sums.rowwise().sum();
  barrier_ = sum[0] / sum[1];
  residual_ = (rows.lpNorm<1>() + (masses_.target - columns_.rowwise().sum()).lpNorm<1>()) / total_;
  record.gap = sum[0];
  record.primal_residual = residual_;
  record.dual_residual = sum[2] / total_;
}

}  // namespace maskopt::transporting
