#include "maskopt/linalg/edge_products.hpp"

#include <doctest/doctest.h>

#include <Eigen/Core>
#include <limits>
#include <vector>

#include "every_target.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::linalg {
namespace {

constexpr Index kRows = 40;
constexpr Index kCols = 45;

/// Row i has i keys, and no row has the last key.
Pattern growing_rows() {
  Pattern pattern{kRows, kCols};
  for (Index i = 0; i < kRows; ++i) {
    const std::vector<Index> keys = shuffled(kCols - 1, i);
    pattern.columns.insert(pattern.columns.end(), keys.begin(), keys.begin() + i);
    pattern.row_start.push_back(pattern.edges());
  }
  return pattern;
}

}  // namespace

TEST_CASE_TEMPLATE("the passes over edges agree with dense algebra", Real, float, double) {
  using Matrix = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Pattern pattern = growing_rows();
  const EdgeBatch mask{
      1, 1, kRows, kCols, pattern.edges(), pattern.row_start.data(), pattern.columns.data()};
  const auto spread = [&](const std::vector<Real>& edges) {
    Matrix table = Matrix::Zero(kRows, kCols);
    for (Index i = 0; i < kRows; ++i) {
      for (Offset e = pattern.row_start[i]; e < pattern.row_start[i + 1]; ++e) {
        table(i, pattern.columns[e]) = edges[e];
      }
    }
    return table;
  };
  const Matrix ones = spread(std::vector<Real>(pattern.edges(), 1));
  on_every_target([&] {
    for (const Index width : {1, 3, 7, 8, 13, 40, 64, 65, 119}) {
      const EdgeProduct product{mask, 1, width, 0.5};
      const Matrix queries = Matrix::Random(kRows, width);
      const Matrix keys = Matrix::Random(kCols, width);
      Matrix spoilt = keys;
      spoilt.row(kCols - 1).setConstant(std::numeric_limits<Real>::quiet_NaN());

      std::vector<Real> scores(pattern.edges());
      sample_edges(product, queries.data(), spoilt.data(), scores.data());
      const Matrix table = spread(scores);
      CHECK(table.isApprox(ones.cwiseProduct(queries * keys.transpose()) / 2));
      Matrix gathered(kRows, width);
      gather_edges(product, scores.data(), spoilt.data(), gathered.data());
      CHECK(gathered.isApprox(table * keys / 2));
      scatter_edges(product, scores.data(), queries.data(), spoilt.data());
      CHECK(spoilt.isApprox(table.transpose() * queries / 2));

      std::vector<Real> weights(scores.size());
      softmax_edges(mask, scores.data(), weights.data());
      Matrix shares = ones.array() * table.array().exp();
      for (Index i = 1; i < kRows; ++i) shares.row(i) /= shares.row(i).sum();
      CHECK(spread(weights).isApprox(shares));
      std::vector<Real> gradient(scores.size());
      softmax_edges_gradient(mask, weights.data(), scores.data(), gradient.data());
      const Matrix centred = table.colwise() - shares.cwiseProduct(table).rowwise().sum();
      CHECK(spread(gradient).isApprox(shares.cwiseProduct(centred)));
    }
  });
}

}  // namespace maskopt::linalg
