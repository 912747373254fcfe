#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>

#include "balance/estimate.hpp"
#include "balance/row_bound.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::balancing {
namespace {

// Rows that are read to learn the scale, and how many values of each are sorted.
constexpr Index kSampleRows = 7;
constexpr std::size_t kSampleValues = 48;
// Below this many pairs, reading so many rows would be a twentieth of the solve.
constexpr Offset kSmallProblem = 1 << 16;
constexpr Index kFewRows = 3;
// Scores this many binades further from the row's best than all nearer ones stand for "forbidden".
constexpr int kOutlierBinades = 10;
// The first band, in standard deviations of a row.
constexpr double kColdBand = 0.9;
// Tails that are this many first bands long are heavy, and call for a band of twice their scale.
// Far longer ones are outliers.
constexpr double kHeavyTail = 1.5;
constexpr double kLongestTail = 500;
// A key is starved if it has less than this share of the mean stiffness.
constexpr float kStarved = 1.0F / 16;
// Chance alone starves about exp(−kChanceRate × mean stiffness) of the keys, give or take this
// share.
constexpr double kChanceRate = 1.2;
constexpr double kStarvedBeyondChance = 0.15;
// float32 resolves a band that is at least this share of the prices.
constexpr double kNarrowestFloatBand = 0x1p-14;
constexpr std::size_t kNoiseStretches = 4096;

struct RowScale {
  double deviation;  ///< A robust standard deviation.
  double threshold;  ///< About the last value that the row keeps.
};

void drop_outliers(std::vector<double>& values, std::int64_t width) {
  const double best = std::ranges::max(values);
  const auto binade = [&](double value) {
    // Zeros of both signs may differ by −0.
    return std::bit_cast<std::uint64_t>(std::abs(best - value)) >> 52U;
  };
  std::array<Index, 2048> counts{};
  std::uint64_t nearest = counts.size();
  for (const double value : values) {
    ++counts[binade(value)];
    if (value != best) nearest = std::min(nearest, binade(value));
  }
  std::int64_t kept = counts[0];
  std::uint64_t last = nearest;
  for (std::uint64_t at = nearest; at < counts.size() && kept < std::ssize(values); ++at) {
    if (counts[at] == 0) continue;
    if (at > last + kOutlierBinades && kept > std::max<std::int64_t>(width, 2)) {
      std::erase_if(values, [&](double value) { return binade(value) > last; });
      return;
    }
    kept += counts[at];
    last = at;
  }
}

std::vector<Index> sample_rows(const Problem& problem) {
  std::vector<Index> rows;
  const Index count =
      std::min(problem.source->pairs() < kSmallProblem ? kFewRows : kSampleRows, problem.queries);
  rows.reserve(count);
  for (Offset k = 0; k < count; ++k) rows.push_back((2 * k + 1) * problem.queries / (2 * count));
  return rows;
}

std::vector<double> values_of(const linalg::Row& row, const std::vector<double>& prices) {
  std::vector<double> values;
  values.reserve(row.length);
  for (Index at = 0; at < row.length; ++at) {
    const double value = row.value(at) - prices[row.column(at)];
    if (std::isfinite(value)) values.push_back(value);
  }
  return values;
}

std::optional<RowScale> measure(std::vector<double> values, std::int64_t width) {
  if (values.size() < 2) return std::nullopt;
  drop_outliers(values, width);
  const double range = std::ranges::max(values) - std::ranges::min(values);
  const std::size_t all = values.size();
  const std::size_t count = std::min(all, kSampleValues);
  for (std::size_t k = 0; k < count; ++k) values[k] = values[k * all / count];
  values.resize(count);
  std::ranges::sort(values, std::greater<>());
  // For a Gaussian, the 5% and 50% points lie 1.64 deviations apart.
  const double deviation = (values[count / 20] - values[count / 2]) / 1.64;
  return RowScale{deviation > 0 ? deviation : range / 2,
                  values[std::min<std::size_t>(count - 1, width * count / all)]};
}

/// The band that the rows' best scores call for if their tails are heavy, or else the given one.
double band_for_tails(const Problem& problem, std::span<const Index> rows,
                      const Estimate& estimate) {
  if (problem.source->pairs() < kSmallProblem || rows.size() < 2) return estimate.band;
  const linalg::Prices prices(estimate.prices);
  linalg::TopChooser chooser;
  std::vector<double> tails;
  problem.source->visit(rows, [&](Index i, const linalg::Row& row) {
    const auto width = static_cast<Index>(problem.degrees.width[i]);
    tails.push_back(tail_scale(*problem.source, i, row, width, prices, chooser));
  });
  // Rows may differ in scale, and a band that is too wide costs less than one that is too narrow.
  std::ranges::sort(tails, std::greater<>());
  const double length = tails[1] / estimate.band;
  return length > kHeavyTail && length < kLongestTail ? 2 * tails[1] : estimate.band;
}

}  // namespace

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

bool Estimate::needs_float64() const {
  double largest = 0;
  for (const double price : prices) largest = std::max(largest, std::abs(price));
  return band < kNarrowestFloatBand * largest || band < 1e-30 || band > 1e30;
}

bool Estimate::uneven() const {
  const auto stiffness = Eigen::ArrayXf::Map(key_stiffness.data(), std::ssize(key_stiffness));
  const float mean = stiffness.mean();
  return (stiffness < kStarved * mean).cast<double>().mean() >
         std::exp(-kChanceRate * mean) + kStarvedBeyondChance;
}

const float* Estimate::noise_of(Index i) const {
  return noise.data() + (linalg::scramble(i) & (noise_stretches - 1));
}

linalg::Reduction Estimate::reduction(Index i, bool precise) const {
  return {thresholds[i], 1 / band, precise};
}

Estimate starting_point(const Problem& problem) {
  Estimate start;
  start.prices.assign(problem.warm_start.begin(), problem.warm_start.end());
  start.prices.resize(problem.keys());
  start.noise_stretches =
      std::bit_ceil(std::min<std::size_t>(kNoiseStretches, Offset{8} * problem.rows()));
  start.noise.resize(problem.keys() + start.noise_stretches + linalg::Hits::kPadding);
  for (std::size_t at = 0; at < start.noise.size(); ++at) {
    start.noise[at] = static_cast<float>(static_cast<int>(linalg::scramble(~at) >> 40U)) * 0x1p-24F;
  }
  start.key_spacing.resize(problem.keys());
  start.key_stiffness.resize(problem.keys());
  measure_scale(problem, start);
  return start;
}

Estimate zero_prices(const Problem& problem, double scale) {
  Estimate estimate = starting_point(problem);
  std::ranges::fill(estimate.prices, 0);
  estimate.band = std::clamp(scale / 16, 1 / kLargestPrice, kLargestPrice);
  std::ranges::fill(estimate.key_spacing, estimate.band / 8);
  for (Index i = 0; i < problem.rows(); ++i) {
    const bool known = !problem.largest.empty() && std::isfinite(problem.largest[i]);
    estimate.thresholds[i] = known ? problem.largest[i] : 0;
  }
  return estimate;
}

double outlying_scale(const Problem& problem, const Estimate& estimate) {
  std::vector<double> gaps;
  problem.source->visit(sample_rows(problem), [&](Index /*i*/, const linalg::Row& row) {
    std::vector<double> values = values_of(row, estimate.prices);
    if (values.size() < 2) return;
    const double best = std::ranges::max(values);
    const double near = std::ldexp(estimate.band, kOutlierBinades - 1);
    std::erase_if(values, [&](double value) { return best - value < near; });
    if (!values.empty()) gaps.push_back(best - std::ranges::max(values));
  });
  return std::min(median(std::move(gaps)), kLargestPrice);
}

void measure_scale(const Problem& problem, Estimate& estimate) {
  const std::vector<Index> rows = sample_rows(problem);
  std::vector<double> deviations;
  std::vector<double> depths;
  const auto top = [&](Index i) { return problem.largest.empty() ? 0 : problem.largest[i]; };
  problem.source->visit(rows, [&](Index i, const linalg::Row& row) {
    const auto scale = measure(values_of(row, estimate.prices), problem.degrees.width[i]);
    if (!scale) return;
    if (std::isnormal(scale->deviation)) deviations.push_back(scale->deviation);
    depths.push_back(top(i) - scale->threshold);
  });

  // Rows of equal scores have no scale of their own, so the scores' size stands in.
  if (deviations.empty()) {
    for (const Index i : rows) {
      if (std::isnormal(top(i))) deviations.push_back(std::abs(top(i)));
    }
  }
  estimate.band = deviations.empty() ? 1
                                     : std::clamp(kColdBand * median(deviations), 1 / kLargestPrice,
                                                  kLargestPrice);
  estimate.bulk_band = estimate.band;
  estimate.band = band_for_tails(problem, rows, estimate);
  const double depth = median(depths);
  estimate.thresholds.clear();
  for (Index i = 0; i < problem.rows(); ++i) {
    const bool known = i < problem.queries && std::isfinite(top(i) - depth);
    estimate.thresholds.push_back(known ? top(i) - depth : 0);
  }
}

}  // namespace maskopt::balancing
