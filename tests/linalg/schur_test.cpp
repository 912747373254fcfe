#include "maskopt/linalg/schur.hpp"

#include <doctest/doctest.h>

#include <Eigen/Cholesky>
#include <Eigen/SVD>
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

TEST_CASE("the forest solves weights that span many orders of magnitude in fewer steps") {
  Example example(120, 100);
  std::mt19937 random(1);
  for (float& weight : example.weights)
    weight = std::ldexp(1e-9F, random() % 50 == 0 ? random() % 30 : 0);
  example.system.column_extra.setConstant(1e-9);
  const auto run = [&](bool forest) {
    return solve(example.system, Eigen::VectorXd::Zero(100), {1e-9, 5000, forest}, Team());
  };
  CHECK(run(true).columns.isApprox(run(false).columns, 1e-5));
  CHECK(run(true).steps < run(false).steps);
}

TEST_CASE("the coupling is the second singular value of the scaled weights") {
  Example example(40, 25);
  example.system.column_extra.setConstant(1e-9);
  const Eigen::MatrixXd weights = example.dense.topRightCorner(40, 25);
  const Eigen::MatrixXd scaled = weights.rowwise().sum().cwiseSqrt().cwiseInverse().asDiagonal() *
                                 weights *
                                 weights.colwise().sum().cwiseSqrt().cwiseInverse().asDiagonal();
  const double expected = scaled.jacobiSvd().singularValues()[1];
  const auto solution =
      solve(example.system, Eigen::VectorXd::Zero(25), {.steps = 3, .power_steps = 500}, Team());
  CHECK(solution.coupling == doctest::Approx(expected).epsilon(1e-4));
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
