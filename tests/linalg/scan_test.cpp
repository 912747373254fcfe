#include "maskopt/linalg/scan.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "every_target.hpp"
#include "maskopt/linalg/soft_top.hpp"

namespace maskopt::linalg {
namespace {

/// Multiples of 1/8, so that every precision gives the same reduced scores.
template <class Real>
std::vector<Real> eighths(Index count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Real> values(count);
  for (Real& value : values) value = static_cast<Real>(random() % 65) / 8 - 4;
  return values;
}

void check_scan(const Row& row, const std::vector<double>& prices, bool precise) {
  Hits hits(row.length);
  scan(row, Prices(prices), {0.5, 2, precise}, -1, hits);
  std::vector<Index> positions;
  std::vector<float> values;
  for (Index at = 0; at < row.length; ++at) {
    const double reduced = (row.value(at) - prices[row.column(at)] - 0.5) * 2;
    if (reduced <= -1) continue;
    positions.push_back(at);
    values.push_back(static_cast<float>(reduced));
  }
  CHECK(std::ranges::equal(positions, std::span(hits.positions).first(hits.count)));
  CHECK(std::ranges::equal(values, std::span(hits.values).first(hits.count)));
}

TEST_CASE_TEMPLATE("a scan keeps what a plain loop keeps, at every length", Real, float, double) {
  const auto prices = eighths<double>(200, 1);
  std::vector<Index> columns(70);
  for (Index at = 0; at < 70; ++at) columns[at] = 2 * at + 5;
  on_every_target([&] {
    for (Index length = 0; length <= 70; ++length) {
      auto scores = eighths<Real>(length, length);
      if (length > 0) scores[length / 2] = -std::numeric_limits<Real>::infinity();
      for (const bool precise : {false, true}) {
        check_scan({scores.data(), nullptr, length}, prices, precise);
        check_scan({scores.data(), columns.data(), length}, prices, precise);
      }
    }
  });
}

TEST_CASE("the lowest finite score still counts as allowed") {
  const std::vector<double> scores{std::numeric_limits<double>::lowest(), -kInfinity, 1e308, 0};
  const std::vector<double> prices{0, 0, 0, kInfinity};
  on_every_target([&] {
    Hits hits(4);
    scan({scores.data(), nullptr, 4}, Prices(prices), kAllAllowed, -1, hits);
    CHECK(std::ranges::equal(std::vector{0, 2}, std::span(hits.positions).first(hits.count)));
  });
}

TEST_CASE_TEMPLATE("a summary finds NaN and +inf wherever they lie", Real, float, double) {
  on_every_target([&] {
    for (Index at = 0; at < 37; ++at) {
      std::vector<Real> scores(37, 1);
      const Row row{scores.data(), nullptr, 37};
      scores[(at + 1) % 37] = 3;
      scores[at] = -std::numeric_limits<Real>::infinity();
      CHECK(summarise(row).valid);
      CHECK(summarise(row).allowed == 36);
      CHECK(summarise(row).largest == 3);
      for (const Real bad : {std::numeric_limits<Real>::quiet_NaN(), -scores[at]}) {
        scores[at] = bad;
        CHECK_FALSE(summarise(row).valid);
      }
    }
  });
}

TEST_CASE("soft shares follow the logistic curve and sum to the amount, from any distance") {
  on_every_target([&] {
    for (const float offset : {0.0F, 3.0F, -500.0F}) {
      Hits hits(100);
      for (const float value : eighths<float>(99, 2)) hits.values[hits.count++] = value + offset;
      hits.values[hits.count++] = -1e30F;
      SoftTop top(100, Softness(0.001F));
      top.fill(hits, 20);
      CHECK(std::reduce(top.shares.begin(), top.shares.begin() + 100) ==
            doctest::Approx(20).epsilon(1e-3));
      for (Index k = 0; k < 100; ++k) {
        CHECK(std::abs(top.shares[k] - 1 / (1 + std::exp(4 * (top.level - hits.values[k])))) <
              0.02);
      }
    }
  });
}

}  // namespace
}  // namespace maskopt::linalg
