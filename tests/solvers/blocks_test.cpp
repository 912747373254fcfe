#include <doctest/doctest.h>

#include <Eigen/Core>
#include <cmath>
#include <stdexcept>
#include <stop_token>

#include "maskopt/linalg/random.hpp"
#include "maskopt/solvers/aggregate.hpp"
#include "maskopt/solvers/decompose.hpp"
#include "maskopt/solvers/gamma2.hpp"

namespace maskopt {
namespace {

using Rows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Intervals causal(Index size) {
  Intervals mask{size, size};
  for (Index i = 0; i < size; ++i) {
    mask.begins.push_back(0);
    mask.ends.push_back(i + 1);
    mask.row_start.push_back(i + 1);
  }
  return mask;
}

/// The product with the identity, which is the matrix that the plan applies.
Rows applied(const BlockPlan& plan, bool transpose) {
  const Index cols = transpose ? plan.rows() : plan.cols();
  const Rows identity = Rows::Identity(cols, cols);
  Rows out(transpose ? plan.cols() : plan.rows(), cols);
  aggregate<double>(plan, {identity.data(), cols, cols}, {out.data(), out.rows(), cols},
                    {.transpose = transpose});
  return out;
}

TEST_CASE("a plan applies its mask, whose entries may be unsorted and repeated") {
  std::uint64_t counter = 0;
  const auto below = [&](Index limit) {
    return static_cast<Index>(linalg::scramble(counter++) % limit);
  };
  for (int trial = 0; trial < 200; ++trial) {
    Pattern mask{1 + below(40), 1 + below(40)};
    Rows dense = Rows::Zero(mask.rows, mask.cols);
    const Index most = 1 + below(3 * mask.cols);
    for (Index i = 0; i < mask.rows; ++i) {
      for (Index left = below(most); left > 0; --left) {
        dense(i, mask.columns.emplace_back(below(mask.cols))) = 1;
      }
      mask.row_start.push_back(mask.edges());
    }
    const DecomposeResult result = decompose(mask.view(), {.max_terms = below(8)});
    const BlockPlan reloaded = BlockPlan::from_members(result.plan.members());
    CHECK(result.entries == std::lround(dense.sum()));
    CHECK(reloaded.row_reads() <= result.entries);
    CHECK(applied(reloaded, false) == dense);
    CHECK(applied(reloaded, true) == dense.transpose());
  }
}

TEST_CASE("a stop request cancels every block solver") {
  const std::stop_source source;
  source.request_stop();
  CHECK(decompose(causal(9), {.stop = source.get_token()}).status == Status::cancelled);
  CHECK(gamma2(Rows::Ones(3, 3), {.stop = source.get_token()}).status == Status::cancelled);
  Rows both = Rows::Ones(2, 9);
  CHECK(aggregate<double>(decompose(causal(9)).plan, {&both(0, 0), 9, 1}, {&both(1, 0), 9, 1},
                          {.stop = source.get_token()})
            .status == Status::cancelled);
}

TEST_CASE("malformed intervals and products in place are refused") {
  Intervals mask = causal(4);
  mask.ends.pop_back();
  CHECK_THROWS_AS(decompose(mask), std::invalid_argument);
  Rows values = Rows::Ones(4, 2);
  CHECK_THROWS_AS(
      aggregate<double>(decompose(causal(4)).plan, {values.data(), 4, 2}, {values.data(), 4, 2}),
      std::invalid_argument);
}

TEST_CASE("gamma2 takes Eigen expressions, and refuses NaN") {
  const Gamma2Result result = gamma2(Rows::Ones(8, 8) - Rows::Identity(8, 8));
  CHECK(result.lower <= 1.75);
  CHECK(result.upper >= 1.75);
  CHECK(result.min_terms == 2);
  CHECK_THROWS_AS(gamma2(Rows::Constant(2, 2, std::nan(""))), std::invalid_argument);
}

}  // namespace
}  // namespace maskopt
