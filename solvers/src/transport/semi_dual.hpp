// The dual of a regularised problem as a function of g alone: each f is set so that its row sums to
// its mass. It is concave, and its gradient is the error of the column sums.
#pragma once

#include "maskopt/linalg/buffer.hpp"
#include "transport/regularised.hpp"

namespace maskopt::transporting {

struct Evaluation {
  VectorXd f;
  /// f less each row's least cost, with the digits that an offset in the costs takes from f.
  VectorXd lift;
  VectorXd least;  ///< Each row's least cost − g.
  VectorXd column_sums;
  double value = 0;
  double noise = 0;     ///< About the rounding error of the value.
  double residual = 0;  ///< The columns' errors, added up, over the total mass.
  /// Sampled pairs, with the slope of each one's mass in f + g.
  Edges curvature;
};

struct Pass {
  /// Takes entropic weights in float32.
  bool rough = false;
  /// If positive, fills `curvature`. A row keeps its heavy pairs, and about the inverse of
  /// this number of the others.
  double sampling = 0;
};

/// Whether float32 can hold costs of about this size, and their inverse.
inline bool suits_float32(double temperature) { return temperature > 1e-25 && temperature < 1e25; }

/// The change of g that gives each column of an entropic plan its mass, with f held.
VectorXd column_step(const VectorXd& target, const VectorXd& sums, double temperature);

class SemiDual {
 public:
  SemiDual(const RowCosts& costs, const Masses& masses, bool quadratic, const Team& team)
      : costs_(costs), masses_(masses), quadratic_(quadratic), team_(team) {}

  /// One pass over all pairs. `weight` is that of the regulariser.
  [[nodiscard]] Evaluation evaluate(const VectorXd& g, double weight, const Pass& pass);

  /// The g at which a column's best pair with a heavier row, whose potential is held at that
  /// `lift`, carries the column's whole mass.
  [[nodiscard]] VectorXd ceilings(const VectorXd& lift, double weight) const;

  /// Shows the plan's rows from `first` up to `last`, leaving out those without mass.
  void visit(const VectorXd& g, double weight, Index first, Index last,
             const PlanVisitor& visitor) const;

 private:
  struct RowShare {
    double f;
    double lift;
    double least;
    double factor;
    double penalty;  ///< The row's part of what the regulariser takes off the dual.
  };

  template <class Real>
  RowShare share(Index i, const linalg::Row& row, const Real* g, double weight, Real* out) const;
  template <class Real>
  Evaluation evaluate_as(const VectorXd& g, double weight, double sampling);

  const RowCosts& costs_;
  const Masses& masses_;
  bool quadratic_;
  const Team& team_;
  std::vector<float> noise_;  ///< Uniform between 0 and 1.
};

}  // namespace maskopt::transporting
