#pragma once

#include <Eigen/Cholesky>
#include <algorithm>
#include <utility>

namespace maskopt::transporting {

/// Anderson's acceleration of x ← x + step(x): the mix of the last few moves whose step is least.
class Anderson {
 public:
  /// `weights` scale each entry of a step in that norm.
  explicit Anderson(Eigen::VectorXd weights)
      : weights_(std::move(weights)),
        step_changes_(weights_.size(), kDepth),
        moves_(weights_.size(), kDepth) {}

  void forget() { seen_ = 0; }

  /// The move to make. It must be made before the next call, or else forgotten.
  const Eigen::VectorXd& move(const Eigen::VectorXd& step) {
    const int depth = std::min(seen_, kDepth);
    if (seen_ > 0) {
      step_changes_.col((seen_ - 1) % kDepth) = (step - step_).cwiseProduct(weights_);
      moves_.col((seen_ - 1) % kDepth) = move_ + step - step_;
    }
    ++seen_;
    move_ = step_ = step;
    if (depth == 0) return move_;
    const auto changes = step_changes_.leftCols(depth);
    Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, kDepth, kDepth> normal =
        changes.transpose().lazyProduct(changes);
    normal.diagonal() *= 1 + kRidge;
    move_ -= moves_.leftCols(depth) *
             normal.ldlt().solve(changes.transpose() * step.cwiseProduct(weights_));
    return move_;
  }

 private:
  // Enough to cancel the few slow modes that clusters of keys make.
  static constexpr int kDepth = 6;
  // Successive steps are nearly parallel, and this keeps their normal equations regular.
  static constexpr double kRidge = 1e-8;

  Eigen::VectorXd weights_;
  Eigen::MatrixXd step_changes_;
  Eigen::MatrixXd moves_;
  Eigen::VectorXd step_;
  Eigen::VectorXd move_;
  int seen_ = 0;
};

}  // namespace maskopt::transporting
