#include "maskopt/linalg/top.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "every_target.hpp"

namespace maskopt::linalg {
namespace {

constexpr int kKinds = 6;

double draw_score(int kind, Index at, std::mt19937& random) {
  const double noise = std::normal_distribution<>()(random);
  switch (kind) {
    case 0:
      return std::round(noise);
    case 1:
      return at;
    case 2:
      return noise > 1 ? noise : -kInfinity;
    case 3:
      return at % 128 == 0 ? noise : -1e30;
    case 4:
      return 7;
    default:
      return noise;
  }
}

template <class Real>
void check_against_sorting(TopChooser& chooser, int trial, std::mt19937& random) {
  const auto length = static_cast<Index>(random() % (trial % 5 == 0    ? 40
                                                     : trial % 23 == 0 ? 20'000
                                                                       : 1200));
  const auto width = static_cast<Index>(random() % (trial % 7 == 0 ? length + 3 : 70));
  const bool sparse = random() % 2 == 0;
  const bool priced = random() % 2 == 0;
  std::vector<Real> scores(length);
  std::vector<Index> columns(length);
  std::vector<double> wide(2 * static_cast<std::size_t>(length));
  for (double& price : wide) price = random() % 9 == 0 ? kInfinity : 0.25 * (random() % 4);
  std::vector<std::pair<double, Index>> order;
  for (Index at = 0; at < length; ++at) {
    scores[at] = static_cast<Real>(draw_score(trial % kKinds, at, random));
    columns[at] = sparse ? 2 * at + 1 : at;
    const Real value = scores[at] - static_cast<Real>(priced ? wide[columns[at]] : 0);
    if (value > -kInfinity) order.emplace_back(-value, columns[at]);
  }
  std::ranges::sort(order);
  order.resize(std::min<std::size_t>(order.size(), width));
  std::vector<Index> expected;
  expected.reserve(order.size());
  for (const auto& [value, key] : order) expected.push_back(key);
  std::ranges::sort(expected);

  const Prices prices(wide);
  const Top top = chooser.choose({scores.data(), sparse ? columns.data() : nullptr, length}, width,
                                 priced ? &prices : nullptr);
  INFO("trial ", trial, ", length ", length, ", width ", width);
  REQUIRE(top.valid);
  REQUIRE(std::ranges::equal(top.keys, expected));
  if (width > 0) CHECK(top.least == (std::ssize(order) < width ? -kInfinity : -order.back().first));
}

TEST_CASE("the best of a row are those that a stable sort puts first") {
  on_every_target([] {
    std::mt19937 random(1);
    TopChooser chooser;
    for (int trial = 0; trial < 600; ++trial) {
      check_against_sorting<float>(chooser, trial, random);
      check_against_sorting<double>(chooser, trial, random);
    }
  });
}

TEST_CASE("NaN and +inf are noticed wherever they stand in a row") {
  on_every_target([] {
    TopChooser chooser;
    for (const double bad : {kInfinity, std::nan("")}) {
      for (Index at = 0; at < 150; ++at) {
        std::vector<float> scores(150);
        scores[at] = static_cast<float>(bad);
        CHECK_FALSE(chooser.choose({scores.data(), nullptr, 150}, at % 3).valid);
      }
    }
  });
}

}  // namespace
}  // namespace maskopt::linalg
