#include <doctest/doctest.h>

#include <Eigen/Core>
#include <cmath>
#include <stdexcept>
#include <stop_token>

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
