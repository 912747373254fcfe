#include "maskopt/linalg/least.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <limits>
#include <random>

#include "every_target.hpp"
#include "maskopt/linalg/distances.hpp"

namespace maskopt::linalg {
namespace {

/// Small whole numbers, which tie often and add up exactly.
std::vector<double> draw(std::mt19937& random, Index count) {
  std::vector<double> numbers(count);
  for (double& number : numbers) number = static_cast<double>(random() % 30);
  return numbers;
}

TEST_CASE("the least reduced costs of a row are those of a plain loop") {
  on_every_target([] {
    std::mt19937 random(1);
    for (Index length = 2; length < 70; ++length) {
      std::vector<double> values = draw(random, length);
      values[random() % length] = -kInfinity;
      const std::vector<float> narrow(values.begin(), values.end());
      const std::vector<double> potential = draw(random, length);
      const Row row{length % 2 == 0 ? Numbers(narrow.data()) : Numbers(values.data()), {}, length};
      std::vector<double> reduced(length);
      for (Index j = 0; j < length; ++j) reduced[j] = -values[j] - potential[j];
      std::vector<double> sorted = reduced;
      std::ranges::sort(sorted);

      const TwoLeast found = two_least(row, -1, potential.data());
      CHECK(std::pair(found.least, found.second) == std::pair(sorted[0], sorted[1]));
      CHECK(found.position == std::ranges::min_element(reduced) - reduced.begin());
      const CostSummary summary = summarise_costs(row, -1);
      CHECK(summary.least == -std::ranges::max(values));
      CHECK((summary.valid && summary.allowed == length - 1 && !summarise_costs(row, 1).valid));

      const std::vector<double> before = draw(random, length);
      std::vector<double> distance = before;
      std::vector<double> from(length, -1);
      std::vector<double> taken(length, -kInfinity);
      taken.back() = 0;
      const Nearest nearest =
          relax(7, row, -1, 40, {potential.data(), taken.data(), distance.data(), from.data()});
      for (Index j = 0; j < length; ++j) {
        CHECK(distance[j] == std::min(before[j], reduced[j] + 40));
        CHECK(from[j] == (distance[j] < before[j] ? 7 : -1));
      }
      CHECK(nearest.column == std::ranges::min_element(distance) - distance.begin());
      CHECK(nearest.to_end == distance.back());
    }
  });
}

TEST_CASE("distances to packed points are those of a plain loop") {
  on_every_target([] {
    std::mt19937 random(2);
    const std::vector<double> point = draw(random, 2);
    const std::vector<double> packs = draw(random, 4 * kPackedPoints);
    std::vector<double> squares(2 * kPackedPoints);
    std::vector<double> blocks(squares.size());
    negated_distances(point, packs, Metric::sqeuclidean, squares.data());
    negated_distances(point, packs, Metric::cityblock, blocks.data());
    for (Index j = 0; j < 2 * kPackedPoints; ++j) {
      const Index first = j + j / kPackedPoints * kPackedPoints;
      const double x = packs[first] - point[0];
      const double y = packs[first + kPackedPoints] - point[1];
      CHECK(squares[j] == -(x * x + y * y));
      CHECK(blocks[j] == -(std::abs(x) + std::abs(y)));
    }
  });
}

}  // namespace
}  // namespace maskopt::linalg
