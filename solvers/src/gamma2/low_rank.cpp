// γ₂ of a matrix projected on a few vectors: its leading right singular vectors for the proxy, or a
// basis of its rows if it has a low rank.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "gamma2/ascent.hpp"
#include "maskopt/linalg/pacer.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::factorisation {
namespace {

using linalg::Columns;

// Spare vectors and passes of subspace iteration, which bring the fit near the best of its rank.
constexpr Offset kSpareVectors = 8;
constexpr int kPasses = 6;
constexpr double kOrthogonal = 1e-7;
// A column this far below the largest is rounding, left over from a matrix of lower rank.
constexpr double kNoise = 1e-10;
// Factors are the faster form up to this share of the columns.
constexpr Offset kColumnsPerRank = 8;
// What a row may keep outside the basis, relative to its norm and to the tolerance. The upper bound
// pays for that up to some thousand times.
constexpr double kMostOutside = 1e-12;
constexpr double kOutsideShare = 1e-5;
// A proxy is worked out no more finely than this share of its relative misfit.
constexpr double kShareOfMisfit = 0.01;
// The submatrix that raises the lower bound has this side and gap, and takes a tenth of a second.
constexpr Offset kSampleSide = 256;
constexpr double kSampleTolerance = 1e-2;

/// Makes the columns of `basis` orthonormal, keeping other × basisᵀ, and at most `most` of them.
void orthonormalise(Columns& basis, Columns& other, Offset most, const linalg::Team& team) {
  orthogonalise(basis, other, kOrthogonal, team);
  const VectorXd norms = basis.matrix().colwise().norm();
  const double noise = kNoise * norms.maxCoeff();
  std::vector<Offset> kept;
  for (Offset k = 0; k < norms.size(); ++k) {
    if (norms[k] > noise) kept.push_back(k);
  }
  std::ranges::sort(kept, {}, [&](Offset k) { return std::pair(-norms[k], k); });
  kept.resize(std::min(most, std::ssize(kept)));
  const VectorXd scales = norms(kept);
  basis = Columns(basis.matrix()(Eigen::all, kept) * scales.cwiseInverse().asDiagonal());
  other = Columns(other.matrix()(Eigen::all, kept) * scales.asDiagonal());
}

MatrixXd leading_subspace(const Sparse& matrix, Offset rank, const linalg::Team& team) {
  MatrixXd basis(matrix.cols(), rank + kSpareVectors);
  for (Offset k = 0; k < basis.size(); ++k) {
    basis(k) = 0x1p-63 * static_cast<double>(linalg::scramble(k)) - 1;
  }
  const auto span_of = [&](const MatrixXd& vectors, Offset most) {
    Columns columns(vectors);
    Columns unused(1, vectors.cols());
    orthonormalise(columns, unused, most, team);
    return MatrixXd(columns.matrix());
  };
  for (int pass = 1; pass <= kPasses; ++pass) {
    const MatrixXd range = span_of(times(matrix, basis, team), basis.cols());
    basis = span_of(transposed_times(matrix, range, team), pass < kPasses ? basis.cols() : rank);
  }
  return basis;
}

/// A matrix whose rows pick out the heaviest positions.
Sparse heaviest(const VectorXd& weights) {
  std::vector<Index> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index at) { return std::pair(-weights[at], at); });
  Sparse picker(std::min(kSampleSide, weights.size()), weights.size());
  for (Offset k = 0; k < picker.rows(); ++k) picker.insert(k, order[k]) = 1;
  return picker;
}

template <class Left>
MatrixXd by_columns(const Left& left, const MatrixXd& right, const linalg::Team& team) {
  MatrixXd product(left.rows(), right.cols());
  team.run(static_cast<int>(right.cols()),
           [&](int k) { product.col(k).noalias() = left * right.col(k); });
  return product;
}

}  // namespace

MatrixXd times(const Sparse& left, const MatrixXd& right, const linalg::Team& team) {
  return by_columns(left, right, team);
}

MatrixXd transposed_times(const Sparse& left, const MatrixXd& right, const linalg::Team& team) {
  return by_columns(left.transpose(), right, team);
}

std::optional<MatrixXd> narrow_row_space(const MatrixXd& matrix, double tolerance,
                                         const linalg::Team& team) {
  MatrixXd basis(matrix.cols(), matrix.cols() / kColumnsPerRank);
  Offset rank = 0;
  linalg::Pacer pace(team);
  for (Offset i = 0; i < matrix.rows(); ++i) {
    pace(rank * matrix.cols());
    VectorXd rest = matrix.row(i);
    const double allowed = std::min(kMostOutside, kOutsideShare * tolerance) * rest.norm();
    // Gram–Schmidt needs a second pass to leave the rest orthogonal.
    for (int pass = 0; pass < 2 && rest.norm() > allowed; ++pass) {
      rest -= basis.leftCols(rank) * (basis.leftCols(rank).transpose() * rest);
    }
    if (rest.norm() <= allowed) continue;
    if (rank == basis.cols()) return std::nullopt;
    basis.col(rank++) = rest.normalized();
  }
  return basis.leftCols(rank);
}

Weighted ascend_factored(const MatrixXd& projected, const MatrixXd& basis, Goal goal, Log& log,
                         const linalg::Team& team) {
  const auto reweigh = [&](Weighted& svd, const VectorXd& root_p, const VectorXd& root_q) {
    svd.left.matrix().array().colwise() *= root_p.array() / svd.root_p.array();
    svd.right.matrix().array().colwise() *= root_q.array() / svd.root_q.array();
    svd.root_p = root_p;
    svd.root_q = root_q;
    orthonormalise(svd.right, svd.left, basis.cols(), team);
  };
  return ascend({VectorXd::Ones(projected.rows()), VectorXd::Ones(basis.rows()), Columns(projected),
                 Columns(basis)},
                reweigh, goal, log, team);
}

void raise_lower_bound(const Sparse& matrix, Bounds& proxy, Log& log, const linalg::Team& team) {
  const Sparse rows = heaviest(proxy.p);
  const Sparse cols = heaviest(proxy.q);
  const Sparse sample = rows * matrix * Sparse(cols.transpose());
  const Bounds exact = solve_exactly(sample, kSampleTolerance, log, team);
  if (exact.lower <= proxy.lower) return;
  proxy.lower = exact.lower;
  proxy.p = rows.transpose() * exact.p;
  proxy.q = cols.transpose() * exact.q;
}

Bounds solve_low_rank(const Sparse& matrix, int rank, double tolerance, Log& log,
                      const linalg::Team& team) {
  const Offset width = std::min({Offset{rank}, matrix.rows(), matrix.cols()});
  if (width * (matrix.rows() + matrix.cols()) > kLargestFactors) {
    throw std::invalid_argument("rank x (rows + columns) must be at most 2^27");
  }
  const Offset lines = matrix.rows() + matrix.cols();
  require_room((width + kSpareVectors) * lines / 2, lines);
  const MatrixXd basis = leading_subspace(matrix, width, team);
  const MatrixXd projected = times(matrix, basis, team);
  const double fitted = projected.squaredNorm() / matrix.squaredNorm();
  const double gap = std::max(tolerance, kShareOfMisfit * std::sqrt(std::max(0.0, 1 - fitted)));
  return certify(matrix, ascend_factored(projected, basis, {gap}, log, team), team);
}

}  // namespace maskopt::factorisation
