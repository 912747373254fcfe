#include "maskopt/solvers/transport.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace maskopt {
namespace {

std::vector<double> random_line(Index count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> line(count);
  for (double& x : line) x = std::ldexp(static_cast<double>(random()), -32);
  return line;
}

MatrixView column_of(const std::vector<double>& line) {
  return {line.data(), std::ssize(line), 1, 1};
}

TEST_CASE("points on a line are matched in sorted order") {
  constexpr Index kCount = 700;
  std::vector<double> sources = random_line(kCount, 1);
  std::vector<double> targets = random_line(kCount, 2);
  const TransportResult result = transport(Points{column_of(sources), column_of(targets)});
  std::ranges::sort(sources);
  std::ranges::sort(targets);
  double best = 0;
  for (Index k = 0; k < kCount; ++k) best += std::pow(sources[k] - targets[k], 2) / kCount;
  CHECK(result.status == Status::optimal);
  CHECK(result.objective == doctest::Approx(best).epsilon(1e-9).scale(0));
  CHECK(result.plan.edges() == kCount);
}

TEST_CASE("an Eigen matrix is a cost, and a stop token cancels its transport") {
  const Eigen::Matrix2d cost{{1, 3}, {2, 7}};
  CHECK(transport(cost).objective == 2.5);
  const std::stop_source stop;
  stop.request_stop();
  CHECK(transport(cost, {.stop = stop.get_token()}).status == Status::cancelled);
}

}  // namespace
}  // namespace maskopt
