// Solves [[U, W], [Wᵀ, V]] [y; x] = [r; c] for a sparse W ≥ 0 and diagonal U and V.
//
// Eliminating y leaves the Schur complement (V − Wᵀ U⁻¹ W) x = c − Wᵀ U⁻¹ r, which conjugate
// gradients solve with diagonal scaling. A step is one pass over W.
#pragma once

#include <Eigen/Core>
#include <span>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt::linalg {

/// U and V are W's row and column sums, plus what is added here.
struct SchurSystem {
  PatternView pattern;
  std::span<const float> weights;
  /// At least 0. Infinity pins an entry of x to its first value.
  Eigen::VectorXd column_extra;
  Eigen::VectorXd row_side;  ///< r, or empty for zeros.
  Eigen::VectorXd column_side;
};

struct SchurLimits {
  /// Stops when the diagonally scaled residual has shrunk by this factor.
  double tolerance = 1e-8;
  int steps = 1000;
};

struct SchurSolution {
  Eigen::VectorXd rows;  ///< y, with 0 for an empty row.
  Eigen::VectorXd columns;
  int steps = 0;
};

/// Starts from `columns`. The result does not depend on the number of threads.
SchurSolution solve(const SchurSystem& system, Eigen::VectorXd columns, const SchurLimits& limits,
                    const Team& team);

}  // namespace maskopt::linalg
