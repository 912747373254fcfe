#include "maskopt/linalg/schur.hpp"

#include <doctest/doctest.h>

#include <Eigen/Cholesky>
#include <limits>
#include <random>

namespace maskopt::linalg {
namespace {

/// A random system, with the whole block matrix written out.
struct Example {
  Example(Index rows, Index cols) : dense(Eigen::MatrixXd::Zero(rows + cols, rows + cols)) {
    std::mt19937 random(rows);
    std::uniform_real_distribution<float> uniform(0.1F, 2);
    pattern.rows = rows;
    pattern.cols = cols;
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols; ++j) {
        if (j != i % cols && random() % 3 != 0) continue;
        pattern.columns.push_back(j);
        const double weight = weights.emplace_back(uniform(random));
        dense(i, rows + j) = dense(rows + j, i) = weight;
        dense(i, i) += weight;
        dense(rows + j, rows + j) += weight;
      }
      pattern.row_start.push_back(pattern.edges());
    }
    side = Eigen::VectorXd::NullaryExpr(rows + cols, [&] { return uniform(random) - 1.0; });
    system.pattern = pattern.view();
    system.weights = weights;
    system.column_extra = Eigen::VectorXd::Constant(cols, 0.01);
    system.row_side = side.head(rows);
    system.column_side = side.tail(cols);
    dense.diagonal().tail(cols) += system.column_extra;
  }

  Pattern pattern;
  std::vector<float> weights;
  Eigen::MatrixXd dense;
  Eigen::VectorXd side;
  SchurSystem system;
};

TEST_CASE("the Schur solver agrees with a dense factorisation") {
  const Example example(40, 25);
  const auto solution = solve(example.system, Eigen::VectorXd::Zero(25), {1e-12, 500}, Team());
  const Eigen::VectorXd expected = example.dense.ldlt().solve(example.side);
  CHECK(solution.rows.isApprox(expected.head(40), 1e-8));
  CHECK(solution.columns.isApprox(expected.tail(25), 1e-8));
}

TEST_CASE("a pinned entry keeps its value, and the other equations hold") {
  Example example(30, 20);
  example.system.column_extra[3] = std::numeric_limits<double>::infinity();
  const auto solution =
      solve(example.system, 7 * Eigen::VectorXd::Unit(20, 3), {1e-12, 500}, Team());
  CHECK(solution.columns[3] == 7);
  Eigen::VectorXd whole(50);
  whole << solution.rows, solution.columns;
  Eigen::VectorXd residual = example.dense * whole - example.side;
  residual[33] = 0;
  CHECK(residual.norm() < 1e-8);
}

TEST_CASE("threads do not change a bit of the solution") {
  const Example example(600, 200);
  const auto run = [&](const Team& team) {
    return solve(example.system, Eigen::VectorXd::Zero(200), {}, team).columns;
  };
  const Team alone;
  Team::assemble(4, alone.poller(), [&](const Team& team) { CHECK(run(team) == run(alone)); });
}

}  // namespace
}  // namespace maskopt::linalg
