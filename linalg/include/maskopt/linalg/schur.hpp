// Solves [[U, W], [Wᵀ, V]] [y; x] = [r; c] for a sparse W ≥ 0 and diagonal U and V.
//
// Eliminating y leaves the Schur complement (V − Wᵀ U⁻¹ W) x = c − Wᵀ U⁻¹ r, which conjugate
// gradients solve. A step is one pass over W. The preconditioner is the complement's diagonal, or
// else the whole diagonal with W's heaviest spanning forest, which is solved exactly in one sweep.
#pragma once

#include <Eigen/Core>
#include <limits>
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
  /// Stops when the preconditioned residual has shrunk by this factor.
  double tolerance = 1e-8;
  int steps = 1000;
  /// Preconditions with the forest, which repays its cost once weights span orders of magnitude.
  bool forest = false;
  /// How many power iterations estimate `coupling`.
  int power_steps = 0;
  /// Nor does it stop while the square of that residual is above this.
  double most_error = std::numeric_limits<double>::infinity();
};

struct SchurSolution {
  Eigen::VectorXd rows;  ///< y, with 0 for an empty row.
  Eigen::VectorXd columns;
  int steps = 0;
  /// From below, the largest singular value of U^-½ W V^-½ apart from that of the constant vector.
  /// The nearer it is to 1, the worse diagonal scaling alone would do.
  double coupling = 0;
};

/// Starts from `columns`. The result does not depend on the number of threads.
SchurSolution solve(const SchurSystem& system, Eigen::VectorXd columns, const SchurLimits& limits,
                    const Team& team);

}  // namespace maskopt::linalg
