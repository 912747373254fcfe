#include "gamma2/ascent.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "maskopt/graph/memory.hpp"

namespace maskopt::factorisation {
namespace {

// The plain step multiplies a weight by its row's relative squared norm. This power of it halves
// the iterations, and 2 diverges.
constexpr double kOverRelaxation = 1.8;
// Steps that Anderson's extrapolation remembers.
constexpr int kMemory = 24;
// Keeps its normal equations solvable when steps repeat.
constexpr double kRidge = 1e-4;
// The weights' floors add up to this share of the tolerance, and cost the lower bound no more.
constexpr double kFloorShare = 0.01;
// An extrapolation that costs the lower bound this share of the tolerance is taken back.
constexpr double kSetbackShare = 0.1;
// The rest of the tolerance is left for the certificate's allowances.
constexpr double kGapShare = 0.9;
// Where weight drifts steadily between nearly equal rows, the extrapolation can point backwards.
// After this many iterations without a smaller gap, momentum takes over from it.
constexpr int kStall = 50;
// After this many, only rounding is left.
constexpr int kPatience = 1000;
// The last sweep leaves about the square of this.
constexpr double kFinalCosine = 1e-7;
// An SVD needs to be only so much better than the weights. Six times looser, its noise misleads
// the extrapolation.
constexpr double kCosinePerRootGap = 0.05;

/// The logarithms of p and q, end to end, and their accelerated fixed-point iteration.
class Weights {
 public:
  Weights(const VectorXd& root_p, const VectorXd& root_q, double tolerance)
      : rows_(root_p.size()),
        cols_(root_q.size()),
        floor_(std::log(kFloorShare * tolerance / static_cast<double>(std::max(rows_, cols_)))),
        logs_(rows_ + cols_),
        aim_changes_(rows_ + cols_, kMemory),
        move_changes_(rows_ + cols_, kMemory) {
    logs_ << root_p, root_q;
    logs_ = normalised(2 * logs_.array().log());
  }

  [[nodiscard]] VectorXd root_p() const { return roots(logs_.head(rows_)); }
  [[nodiscard]] VectorXd root_q() const { return roots(logs_.tail(cols_)); }

  /// `excess` is each factor row's squared norm over the lower bound: 1 or less at the optimum.
  void step(const VectorXd& excess) {
    const VectorXd aim = plain_step(excess, kOverRelaxation);
    const VectorXd move = aim - logs_;
    if (remembered_ >= 0) {
      aim_changes_.col(remembered_ % kMemory) = aim - aim_;
      move_changes_.col(remembered_ % kMemory) = move - move_;
    }
    ++remembered_;
    // A light row that should grow matters as much as any, since it decides the upper bound.
    const double least = std::log(0.1 / static_cast<double>(std::max(rows_, cols_)));
    const VectorXd stress =
        (0.5 * (excess.array() > 1).select(logs_.array().max(least), logs_.array())).exp();
    logs_ = aim_ = aim;
    move_ = move;
    if (remembered_ == 0) return;
    const int count = std::min(remembered_, kMemory);
    const MatrixXd changes = stress.asDiagonal() * move_changes_.leftCols(count);
    MatrixXd normal = changes.transpose() * changes;
    normal.diagonal() *= 1 + kRidge;
    const VectorXd mix = normal.ldlt().solve(changes.transpose() * stress.cwiseProduct(move));
    const VectorXd jump = aim_changes_.leftCols(count) * mix;
    if (jump.allFinite()) logs_ = normalised(aim - jump.cwiseMax(-1).cwiseMin(1));
  }

  /// In place of `step`: Nesterov's momentum, which begins anew whenever it runs downhill.
  void coast(const VectorXd& excess) {
    const VectorXd aim = plain_step(excess, 1);
    const VectorXd drift = aim - aim_;
    const bool uphill = (logs_.array().exp() * (aim - logs_).array() * drift.array()).sum() > 0;
    streak_ = uphill ? streak_ + 1 : 0;
    logs_ = normalised(aim + (streak_ / (streak_ + 3) * drift).cwiseMax(-1).cwiseMin(1));
    aim_ = aim;
    remembered_ = -1;
  }

  /// Goes back to the plain step. False if the last step was one.
  bool retreat() {
    if (remembered_ <= 0) return false;
    logs_ = aim_;
    remembered_ = -1;
    return true;
  }

 private:
  static VectorXd roots(const VectorXd& logs) {
    return (0.5 * logs).array().exp().matrix().normalized();
  }

  [[nodiscard]] VectorXd plain_step(const VectorXd& excess, double power) const {
    const VectorXd logs = excess.array().max(std::numeric_limits<double>::min()).log();
    return normalised(logs_ + power * logs);
  }

  [[nodiscard]] VectorXd normalised(VectorXd logs) const {
    for (auto side : {logs.head(rows_), logs.tail(cols_)}) {
      side.array() -= side.maxCoeff();
      side.array() -= std::log(side.array().exp().sum());
    }
    return logs.cwiseMax(floor_);
  }

  Offset rows_;
  Offset cols_;
  double floor_;
  VectorXd logs_;
  VectorXd aim_;
  VectorXd move_;
  MatrixXd aim_changes_;
  MatrixXd move_changes_;
  int remembered_ = -1;
  double streak_ = 0;
};

/// What an SVD U Σ Vᵀ says before it is certified.
struct Estimate {
  double lower = 0;
  double gap = 0;
  /// diag(U Σ Uᵀ) / p, then diag(V Σ Vᵀ) / q, over tr Σ.
  VectorXd excess;

  explicit Estimate(const Weighted& svd)
      : excess(VectorXd::Zero(svd.root_p.size() + svd.root_q.size())) {
    auto rows = excess.head(svd.root_p.size()).array();
    auto cols = excess.tail(svd.root_q.size()).array();
    for (Offset k = 0; k < svd.left.matrix().cols(); ++k) {
      const double value = svd.left.matrix().col(k).norm();
      if (value == 0) continue;
      lower += value;
      rows += svd.left.matrix().col(k).array().square() * (1 / value);
      cols += svd.right.matrix().col(k).array().square() * value;
    }
    rows /= lower * svd.root_p.array().square();
    cols /= lower * svd.root_q.array().square();
    gap = std::sqrt(rows.maxCoeff() * cols.maxCoeff()) - 1;
  }
};

}  // namespace

void require_room(Offset numbers, Offset lines) {
  // The matrix, its SVD, their copies for products, and the certificate's; and Anderson's history.
  constexpr Offset kArrays = 8;
  require_memory(static_cast<double>(kArrays * numbers + 3 * kMemory * lines) * sizeof(double),
                 "gamma2");
}

Weighted ascend(Weighted start, const Reweigh& reweigh, Goal goal, Log& log,
                const linalg::Team& team) {
  const double tolerance = goal.tolerance;
  const auto is_reached = [&](const Estimate& now) {
    return now.gap <= kGapShare * tolerance || now.lower * (1 + now.gap) <= goal.outdone_below;
  };
  Weighted svd = std::move(start);
  Weights weights(svd.root_p, svd.root_q, tolerance);
  double accepted = 0;
  double least_gap = 1;
  bool stalled = false;
  for (int idle = 0;; ++idle) {
    reweigh(svd, weights.root_p(), weights.root_q());
    orthogonalise(svd.left, svd.right, kCosinePerRootGap * std::sqrt(least_gap), team);
    Estimate now(svd);
    if (is_reached(now) || idle >= kPatience) {
      orthogonalise(svd.left, svd.right, std::max(kFinalCosine, 0.1 * tolerance), team);
      now = Estimate(svd);
    }
    if (now.gap < least_gap) {
      least_gap = std::max(now.gap, 0.0);
      idle = 0;
    }
    log.record("ascent", std::min(1.0, std::log(least_gap) / std::log(kGapShare * tolerance)),
               {now.lower, now.lower * (1 + now.gap), now.gap});
    if (is_reached(now) || idle >= kPatience) return svd;
    if (now.lower < accepted * (1 - kSetbackShare * tolerance) && weights.retreat()) continue;
    accepted = now.lower;
    stalled = stalled || idle >= kStall;
    stalled ? weights.coast(now.excess) : weights.step(now.excess);
  }
}

}  // namespace maskopt::factorisation
