#include "maskopt/graph/basis.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "maskopt/graph/forest.hpp"
#include "maskopt/graph/hall.hpp"

namespace maskopt::graph {
namespace {

constexpr Index kSide = 6;

Pattern random_pattern(std::mt19937& random, unsigned percent) {
  Pattern pattern{kSide, kSide};
  for (Index i = 0; i < kSide; ++i) {
    for (Index j = 0; j < kSide; ++j) {
      if (random() % 100 < percent) pattern.columns.push_back(j);
    }
    pattern.row_start.push_back(pattern.edges());
  }
  return pattern;
}

TEST_CASE("pivots from any flow reach the cheapest of all permutations") {
  constexpr std::int64_t kMass = 10;
  std::mt19937 random(1);
  const Pattern complete = random_pattern(random, 100);
  std::vector<std::int64_t> excess(kSide, kMass);
  excess.resize(2 * kSide, -kMass);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<double> cost(complete.edges());
    std::vector<std::int64_t> flow(cost.size());
    for (double& value : cost) value = static_cast<double>(random() % 9) - 4;
    for (std::int64_t& units : flow) units = static_cast<std::int64_t>(random() % (1 + trial % 7));
    Basis basis(complete.view(), cost, flow, excess, [] {});
    for (const double penalty : {0.5, 100.0}) basis.optimise(penalty, 0, [] {});
    REQUIRE(basis.stranded() == 0);

    std::vector<Index> order(kSide);
    std::iota(order.begin(), order.end(), 0);
    double best = 1e9;
    do {
      double sum = 0;
      for (Index i = 0; i < kSide; ++i) sum += cost[i * kSide + order[i]];
      best = std::min(best, sum);
    } while (std::ranges::next_permutation(order).found);
    double found = 0;
    for (const auto [arc, units] : basis.shipments()) found += cost[arc] * units;
    CHECK(found == best * kMass);
  }
}

TEST_CASE("a Hall set falls short by as much as any set of rows") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const Pattern pattern = random_pattern(random, 30);
    std::vector<std::int64_t> supply(kSide);
    std::vector<std::int64_t> demand(kSide);
    for (auto* side : {&supply, &demand}) {
      for (std::int64_t& units : *side) units = static_cast<std::int64_t>(random() % 9);
    }
    const auto shortfall = [&](unsigned rows) {
      std::vector<std::int64_t> room = demand;
      std::int64_t sum = 0;
      for (Index i = 0; i < kSide; ++i) {
        if ((rows >> i & 1U) == 0) continue;
        sum += supply[i];
        for (const Index j : pattern.row(i)) sum -= std::exchange(room[j], 0);
      }
      return sum;
    };
    std::int64_t worst = 0;
    for (unsigned rows = 0; rows < 1U << kSide; ++rows) worst = std::max(worst, shortfall(rows));
    const HallSet set = hall_set(pattern.view(), supply, demand);
    unsigned named = 0;
    for (const Index i : set.rows) named |= 1U << i;
    CHECK(set.shortfall == worst);
    CHECK(shortfall(named) == worst);
  }
}

TEST_CASE("the heaviest forest drops the lightest edge of a cycle, and lists children first") {
  const Pattern square{2, 2, {0, 2, 4}, {0, 1, 0, 1}};
  const std::vector<Branch> forest =
      heaviest_forest(square.view(), std::vector{8.F, 1.F, 4.F, 2.F});
  REQUIRE(forest.size() == 3);
  for (auto branch = forest.begin(); branch != forest.end(); ++branch) {
    CHECK(branch->edge != 1);
    CHECK(std::ranges::count(branch, forest.end(), branch->node, &Branch::parent) == 0);
  }
}

}  // namespace
}  // namespace maskopt::graph
