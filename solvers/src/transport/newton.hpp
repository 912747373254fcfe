// Damped Newton steps on the semi-dual of a regularised problem, through the Schur system.
#pragma once

#include "maskopt/linalg/schur.hpp"
#include "transport/regularised.hpp"
#include "transport/semi_dual.hpp"

namespace maskopt::transporting {

/// The regulariser's weight over the size of the differences in cost that it blurs.
inline double weight_per_temperature(const Problem& problem) {
  return problem.options.quadratic > 0 ? std::max(problem.rows, problem.cols) / problem.total : 1;
}

/// What it learns of the damping and the sampling carries over from one goal to the next.
class Newton {
 public:
  Newton(const Problem& problem, const RowCosts& costs);

  /// Steps from `g` until the goal's tolerance is met, or rounding allows no more progress. Unless
  /// the goal is the `last`, the residual may be that of float32 weights.
  Regularised converge(VectorXd g, const Goal& goal, bool last);

 private:
  [[nodiscard]] Evaluation evaluate(const VectorXd& g);
  /// `crawled` counts the last steps, in which the residual has hardly fallen.
  [[nodiscard]] bool hopeless(int crawled) const;
  [[nodiscard]] double rough_limit() const;
  [[nodiscard]] linalg::SchurSolution direction() const;
  [[nodiscard]] double search(const linalg::SchurSolution& move);
  void step();

  const Problem& problem_;
  bool quadratic_;
  SemiDual dual_;
  VectorXd g_;
  Evaluation at_;
  int failures_ = 0;  ///< Trial steps that lost.
  bool rough_ = false;
  double weight_ = 0;
  double rate_ = 1;  ///< By which the last step shrank the residual.
  double sampling_;
  double damping_;
};

}  // namespace maskopt::transporting
