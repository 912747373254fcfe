// For any X and Y, the trace norm of M is at least tr(Xᵀ M Y) / (‖X‖₂ ‖Y‖₂). For any U and V,
// γ₂(A) ≤ γ₂(U Vᵀ) + γ₂(A − U Vᵀ), and the last is at most the largest norm of its rows.
#include <cmath>
#include <limits>
#include <vector>

#include "gamma2/ascent.hpp"

namespace maskopt::factorisation {
namespace {

using linalg::Columns;

// Singular vectors this far below the largest add nothing to the lower bound, and are noise.
constexpr double kFaint = 100 * linalg::kNegligibleColumn;
// A column of the factors that changes no entry by this share is left out.
constexpr double kNoEffect = 1e-14;

/// What rounding can do to sums of this many products, relative to the sum of their sizes.
double rounding(Offset length) {
  return 4 * static_cast<double>(length + 8) * std::numeric_limits<double>::epsilon();
}

/// Gershgorin's bound on the spectral norm.
double norm_bound(const MatrixXd& matrix, const linalg::Team& team) {
  const Columns columns(matrix);
  const Columns gram = inner_products(columns, columns, team);
  return std::sqrt(gram.matrix().cwiseAbs().colwise().sum().maxCoeff());
}

/// The positions whose size is more than that share of the largest.
std::vector<Offset> above(const VectorXd& sizes, double share) {
  const double least = share * sizes.maxCoeff();
  std::vector<Offset> chosen;
  for (Offset k = 0; k < sizes.size(); ++k) {
    if (sizes[k] > least) chosen.push_back(k);
  }
  return chosen;
}

/// Everything but the misfit. `times_matrix(Y)` is A Y.
template <class Times>
Bounds bounds_from(const Weighted& svd, const Times& times_matrix, const linalg::Team& team) {
  const VectorXd values = svd.left.matrix().colwise().norm();
  const auto scaled = [&](const Columns& columns, const std::vector<Offset>& chosen, double power) {
    MatrixXd result(columns.matrix().rows(), chosen.size());
    for (Offset k = 0; k < result.cols(); ++k) {
      result.col(k) = columns.matrix().col(chosen[k]) * std::pow(values[chosen[k]], power);
    }
    return result;
  };
  Bounds bounds{.p = svd.root_p.cwiseAbs2(), .q = svd.root_q.cwiseAbs2()};

  const MatrixXd x = scaled(svd.left, above(values, kFaint), -1);
  const MatrixXd y = scaled(svd.right, above(values, kFaint), 0);
  const double trace =
      (svd.root_p.asDiagonal() * x).cwiseProduct(times_matrix(svd.root_q.asDiagonal() * y)).sum();
  const double slack = rounding((x.rows() + y.rows()) * (1 + std::lround(std::sqrt(x.cols()))));
  bounds.lower = (1 - slack) * trace / (norm_bound(x, team) * norm_bound(y, team));
  team.poll();

  // Small weights magnify a column, so it is judged by its effect on the matrix itself.
  const auto largest = [](const Columns& columns, const VectorXd& roots) -> VectorXd {
    return (roots.cwiseInverse().asDiagonal() * columns.matrix()).cwiseAbs().colwise().maxCoeff();
  };
  const VectorXd effects =
      largest(svd.left, svd.root_p).cwiseProduct(largest(svd.right, svd.root_q));
  const std::vector<Offset> kept = above(effects, kNoEffect);
  bounds.u = svd.root_p.cwiseInverse().asDiagonal() * scaled(svd.left, kept, -0.5);
  bounds.v = svd.root_q.cwiseInverse().asDiagonal() * scaled(svd.right, kept, 0.5);
  const double longest_u = bounds.u.rowwise().norm().maxCoeff();
  const double longest_v = bounds.v.rowwise().norm().maxCoeff();
  bounds.u *= std::sqrt(longest_v / longest_u);
  bounds.v *= std::sqrt(longest_u / longest_v);
  bounds.factor_norm = longest_u * longest_v;
  bounds.upper = (1 + slack) * bounds.factor_norm;
  return bounds;
}

}  // namespace

Bounds certify(const MatrixXd& matrix, const Weighted& svd, const linalg::Team& team) {
  const auto product = [&](const MatrixXd& left, const MatrixXd& right) {
    return MatrixXd(inner_products(Columns(left.transpose()), Columns(right), team).matrix());
  };
  Bounds bounds = bounds_from(svd, [&](const MatrixXd& y) { return product(matrix, y); }, team);
  bounds.largest_misfit = (matrix - product(bounds.u, bounds.v.transpose())).cwiseAbs().maxCoeff() +
                          rounding(bounds.u.cols()) * bounds.factor_norm;
  return bounds;
}

Bounds certify(const Sparse& matrix, const Weighted& svd, const linalg::Team& team) {
  Bounds bounds = bounds_from(svd, [&](const MatrixXd& y) { return times(matrix, y, team); }, team);
  // ‖aᵢ − V uᵢ‖² without forming the row. Its terms cancel, so their rounding is added.
  const Factor& u = bounds.u;
  const VectorXd own = matrix.cwiseAbs2() * VectorXd::Ones(matrix.cols());
  const VectorXd mixed = times(matrix, bounds.v, team).cwiseProduct(u).rowwise().sum();
  const MatrixXd gram = bounds.v.transpose() * bounds.v;
  const VectorXd fitted = (u * gram).cwiseProduct(u).rowwise().sum();
  const VectorXd misfit = (own - 2 * mixed + fitted).cwiseMax(0);
  const VectorXd sizes = own + (u.cwiseAbs() * gram.diagonal().cwiseSqrt()).cwiseAbs2();
  bounds.upper += std::sqrt((misfit + rounding(matrix.cols() + u.cols()) * sizes).maxCoeff());
  bounds.squared_misfit = misfit.sum();
  return bounds;
}

}  // namespace maskopt::factorisation
