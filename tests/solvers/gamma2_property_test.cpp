// Both certificates of γ₂ on random small matrices, recomputed in long double.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "dice.hpp"
#include "maskopt/solvers/gamma2.hpp"

namespace maskopt::testing {
namespace {

using Eigen::MatrixXd;
using Wide = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;

MatrixXd signed_noise(Index rows, Index cols, Dice& dice) {
  return MatrixXd::NullaryExpr(rows, cols, [&] { return 2 * dice.share() - 1; });
}

/// Signed, a mask, small whole numbers or of low rank; sometimes graded, or scaled as a whole.
MatrixXd random_matrix(Dice& dice) {
  const Index side = dice.below(50) == 0 ? 24 : 7;
  const Index rows = dice.between(1, side);
  const Index cols = dice.between(1, side);
  MatrixXd matrix = signed_noise(rows, cols, dice);
  const Index kind = dice.below(4);
  const Index rank = dice.between(1, 2);
  if (kind == 1) matrix = (matrix.array() < 2 * dice.share() - 1).cast<double>();
  if (kind == 2) matrix = (2 * matrix).array().round();
  if (kind == 3) {
    matrix = matrix.leftCols(std::min(rank, cols))
                 .lazyProduct(signed_noise(std::min(rank, cols), cols, dice))
                 .eval();
  }
  if (dice.below(4) == 0) {
    for (auto row : matrix.rowwise()) row *= std::pow(10, dice.between(-4, 4));
    for (auto column : matrix.colwise()) column *= std::pow(10, dice.between(-4, 4));
  }
  return dice.below(8) == 0 ? matrix * std::pow(10, dice.between(-250, 250)) : matrix;
}

/// The sum of the norms of the columns, once rotations have made them orthogonal.
long double trace_norm(Wide matrix) {
  if (matrix.rows() < matrix.cols()) matrix.transposeInPlace();
  const long double negligible = 1e-36L * matrix.squaredNorm();
  for (bool rotated = true; std::exchange(rotated, false);) {
    for (Index j = 0; j < matrix.cols(); ++j) {
      for (Index k = 0; k < j; ++k) {
        const long double a = matrix.col(j).squaredNorm();
        const long double b = matrix.col(k).squaredNorm();
        const long double dot = matrix.col(j).dot(matrix.col(k));
        if (std::min(a, b) <= negligible || dot * dot <= 1e-24L * a * b) continue;
        const long double half = (a - b) / 2;
        const long double tangent = dot / (half + std::copysign(std::hypot(half, dot), half));
        const long double cosine = 1 / std::sqrt(1 + tangent * tangent);
        for (auto row : matrix.rowwise()) {
          const long double before = row[j];
          row[j] = cosine * (before + tangent * row[k]);
          row[k] = cosine * (row[k] - tangent * before);
        }
        rotated = true;
      }
    }
  }
  return matrix.colwise().norm().sum();
}

long double longest_row(const Wide& matrix) { return matrix.rowwise().norm().maxCoeff(); }

TEST_CASE("random matrices: both bounds on gamma2 hold, and meet") {
  std::vector<Index> seeds = indices(0, trials(500));
  // On these, Anderson's extrapolation stalls.
  seeds.insert(seeds.end(), {26072, 55228, 79911, 89675});
  for (const Index trial : seeds) {
    CAPTURE(trial);
    Dice dice(trial);
    const MatrixXd matrix = random_matrix(dice);
    Gamma2Options options{.tolerance = std::pow(10, -dice.between(1, 6)), .threads = 1};
    if (dice.below(8) == 0) options.rank = dice.between(1, 8);
    const Gamma2Result result = gamma2(matrix, options);

    const Wide given = matrix.cast<long double>();
    const Wide u = result.u.cast<long double>();
    const Wide v = result.v.cast<long double>();
    const Wide root_p = result.row_weights.cast<long double>().cwiseSqrt();
    const Wide root_q = result.col_weights.cast<long double>().cwiseSqrt();
    const long double total = root_p.norm() * root_q.norm();
    REQUIRE(result.lower * total <=
            (1 + 1e-15L) * trace_norm(given.cwiseProduct(root_p.lazyProduct(root_q.transpose()))));
    REQUIRE((total > 0 || result.lower == 0));
    const Wide error = u.cols() == 0 ? given : Wide(given - u.lazyProduct(v.transpose()));
    REQUIRE(result.upper >= longest_row(u) * longest_row(v) + longest_row(error));
    const bool met = result.upper - result.lower <= options.tolerance * result.lower;
    REQUIRE(met == (result.status == Status::optimal));
    CHECK((met || options.rank));
  }
}

}  // namespace
}  // namespace maskopt::testing
