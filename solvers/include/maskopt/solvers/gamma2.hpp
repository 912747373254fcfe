// The factorisation norm: γ₂(A) is the least (largest row norm of U) × (largest row norm of V)
// with A = U Vᵀ. A blocky matrix has γ₂ ≤ 1, so A is no signed sum of fewer than ⌈γ₂⌉ of them.
//
// γ₂ is also the largest trace norm of diag(√p) A diag(√q) over probability vectors p and q. That
// matrix's SVD gives both a lower bound and a factorisation, and moving weight to the factors'
// longest rows closes the gap. Each iteration costs O(min(n, m)² max(n, m)).
#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <limits>
#include <optional>
#include <span>
#include <stop_token>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/solvers/outcome.hpp"

namespace maskopt {

struct Gamma2Options {
  /// The largest (upper − lower) / lower, from 1e-9 to 1.
  double tolerance = 1e-4;
  /// Work on an approximation of at most this rank, which suits large sparse matrices.
  std::optional<int> rank;

  /// 0 means OpenMP's default. The result does not depend on it, and 1 starts no thread.
  int threads = 0;
  /// In seconds.
  double time_limit = std::numeric_limits<double>::infinity();
  std::stop_token stop;
  ProgressCallback progress;
};

struct Gamma2Result {
  /// Eigen's aligned allocator differs with the compiler's flags, which a caller's may not match.
  template <int kCols>
  using Dense = Eigen::Matrix<double, Eigen::Dynamic, kCols, Eigen::DontAlign>;

  /// Optimal if the bounds meet within the tolerance and feasible if they are further apart. With
  /// any other status there are no bounds.
  Status status = Status::optimal;
  /// The trace norm of diag(√row_weights) A diag(√col_weights) is at least this.
  double lower = std::numeric_limits<double>::quiet_NaN();
  /// At least the product of the factors' largest row norms plus the largest row norm of A − U Vᵀ.
  double upper = std::numeric_limits<double>::quiet_NaN();
  /// ⌈lower⌉, below which no exact decomposition into signed blocky terms exists.
  double min_terms = std::numeric_limits<double>::quiet_NaN();
  Dense<Eigen::Dynamic> u;
  Dense<Eigen::Dynamic> v;
  Dense<1> row_weights;
  Dense<1> col_weights;

  /// With a rank: the product of the factors' largest row norms, which is no bound on γ₂(A).
  std::optional<double> proxy;
  /// With a rank: ‖A − U Vᵀ‖ / ‖A‖ in the Frobenius norm.
  std::optional<double> fit_error;

  std::int64_t iterations = 0;
  double seconds = 0;
  Trace trace;
};

/// Throws std::invalid_argument for an entry that is not finite, or a matrix that is too large.
Gamma2Result gamma2(const Eigen::SparseMatrix<double, Eigen::RowMajor>& matrix,
                    const Gamma2Options& options = {});

template <class Derived>
Gamma2Result gamma2(const Eigen::MatrixBase<Derived>& matrix, const Gamma2Options& options = {}) {
  return gamma2(Eigen::SparseMatrix<double, Eigen::RowMajor>(
                    matrix.template cast<double>().eval().sparseView(0, 0)),
                options);
}

/// Compressed rows as a matrix. Repeated entries add up, unless every value is 0 or 1: in a mask
/// they count once.
Eigen::SparseMatrix<double, Eigen::RowMajor> to_sparse(const PatternView& pattern,
                                                       std::span<const double> values);

}  // namespace maskopt
