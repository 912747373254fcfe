// The search for the weights p and q, and the bounds that they prove.
#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <functional>
#include <optional>

#include "maskopt/linalg/jacobi.hpp"
#include "maskopt/solvers/gamma2.hpp"
#include "monitor.hpp"

namespace maskopt::factorisation {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Factor = Gamma2Result::Dense<Eigen::Dynamic>;
using Sparse = Eigen::SparseMatrix<double, Eigen::RowMajor>;

/// diag(√p) A diag(√q) = left × rightᵀ, where the columns of `right` are orthonormal. Once those
/// of `left` are orthogonal too, their norms are the singular values.
struct Weighted {
  VectorXd root_p;
  VectorXd root_q;
  linalg::Columns left;
  linalg::Columns right;
};

/// Restores that identity for new weights, keeping the columns near to what they were.
using Reweigh = std::function<void(Weighted&, const VectorXd& root_p, const VectorXd& root_q)>;

/// When the bounds are good enough.
struct Goal {
  double tolerance = 0;
  /// So is any upper bound below this, which another part of the matrix is known to exceed.
  double outdone_below = 0;
};

/// Moves the start's weights, which need not be normalised, until the bounds reach the goal or stop
/// closing. Returns an SVD.
Weighted ascend(Weighted start, const Reweigh& reweigh, Goal goal, Log& log,
                const linalg::Team& team);

/// The same for projected × basisᵀ, whose basis is orthonormal, at a cost that follows its rank.
Weighted ascend_factored(const MatrixXd& projected, const MatrixXd& basis, Goal goal, Log& log,
                         const linalg::Team& team);

/// An orthonormal basis of the rows, if they span so little that factors are the faster form.
std::optional<MatrixXd> narrow_row_space(const MatrixXd& matrix, double tolerance,
                                         const linalg::Team& team);

/// left × right, and leftᵀ × right, a column at a time.
MatrixXd times(const Sparse& left, const MatrixXd& right, const linalg::Team& team);
MatrixXd transposed_times(const Sparse& left, const MatrixXd& right, const linalg::Team& team);

/// Numbers in the factors, which are dense.
constexpr Offset kLargestFactors = Offset{1} << 27;

/// For a solve whose largest arrays have this many numbers, on so many rows and columns.
void require_room(Offset numbers, Offset lines);

struct Bounds {
  double lower = 0;
  double upper = 0;
  Factor u;
  Factor v;
  VectorXd p;
  VectorXd q;
  /// The largest row norm of u times that of v.
  double factor_norm = 0;
  /// Of A − u vᵀ: the squared Frobenius norm if A is sparse, the largest entry if it is dense.
  double squared_misfit = 0;
  double largest_misfit = 0;
};

/// Bounds that hold for the matrix however inexact the SVD is, and whatever matrix it is of. For
/// a dense matrix, `upper` leaves out the misfit, whose row norms depend on the columns merged.
Bounds certify(const MatrixXd& matrix, const Weighted& svd, const linalg::Team& team);
Bounds certify(const Sparse& matrix, const Weighted& svd, const linalg::Team& team);

/// A lower bound, with its weights, from the exact γ₂ of the rows and columns that `proxy` weighs
/// most. A low-rank fit alone proves next to nothing about a sparse matrix.
void raise_lower_bound(const Sparse& matrix, Bounds& proxy, Log& log, const linalg::Team& team);

/// These take a matrix whose largest entry is near 1 in size, and that stores no zero.
Bounds solve_exactly(const Sparse& matrix, double tolerance, Log& log, const linalg::Team& team);
Bounds solve_low_rank(const Sparse& matrix, int rank, double tolerance, Log& log,
                      const linalg::Team& team);

}  // namespace maskopt::factorisation
