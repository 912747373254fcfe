// The state of the interior-point method, and its moves.
#pragma once

#include "maskopt/linalg/schur.hpp"
#include "transport/interior.hpp"

namespace maskopt::transporting {

/// The central path is mass × slack = barrier × capacity × stretch on every edge. Its capacity is
/// the smaller mass at its ends, and its stretch is its row's scale of slack. So light rows, and
/// those where points are sparse, are solved as well as the others.
class Path {
 public:
  /// Works in `iterate`. If `cold`, only its edges and its scales are kept.
  Path(const Pairs& pairs, const Masses& masses, Iterate& iterate, bool cold, const Team& team);

  /// One damped Newton step towards the point of the path with a smaller barrier.
  void step(Preconditioner preconditioner, Iteration& record);
  /// Adds the pairs that the duals violate, and drops the edges that stay empty.
  void renew(Iteration& record);
  /// Clears the edges whose share of their capacity is smaller than their share of slack.
  void round();

  [[nodiscard]] double barrier() const { return barrier_; }
  /// The barrier over the blur that the level began with.
  [[nodiscard]] double progress() const { return barrier_ / unit_; }
  [[nodiscard]] double residual() const { return residual_; }

 private:
  struct Change {
    double mass;
    double slack;
  };

  [[nodiscard]] double capacity(Index i, Index j) const {
    return std::min(masses_.source[i], masses_.target[j]);
  }
  [[nodiscard]] double reduced(Index i, const Edge& edge) const {
    return edge.cost - duals_.f[i] - duals_.g[edge.column];
  }
  [[nodiscard]] linalg::Blocks blocks() const;
  void measure_scales();
  linalg::SchurSystem linearise(double aim);
  [[nodiscard]] Change change(Index i, Index j, Offset e, const linalg::SchurSolution& move) const;
  [[nodiscard]] double damping(const linalg::SchurSolution& move) const;
  void advance(double aim, const linalg::SchurSolution& move, Iteration& record);

  const Pairs& pairs_;
  const Masses& masses_;
  double total_;
  const Team& team_;
  Edges& edges_;
  Duals& duals_;
  double unit_;
  double barrier_;
  double length_ = 1;
  double residual_ = 0;
  VectorXd stretch_;
  /// Holds back a column that the active edges cannot serve, until pricing adds some that can.
  VectorXd ridge_;
  std::vector<double> slack_;
  /// Mass / slack, in units of total mass / blur so that float32 holds them.
  std::vector<float> weights_;
  std::vector<double> base_;  ///< Each edge's next mass if the duals stood still.
  Eigen::MatrixXd columns_;   ///< Column sums, by block.
};

}  // namespace maskopt::transporting
