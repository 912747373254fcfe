#include "balance/smoothed_dual.hpp"

#include <algorithm>

namespace maskopt::balancing {
namespace {

// The Hessian keeps about this many band pairs of each row and key. That gives the Newton step to
// about a quarter, which is no worse than the band's own change over a step.
constexpr float kSampledDegree = 12;
// Finding a row's level costs about as much as reading this many scores.
constexpr Offset kWorkPerRow = 256;

}  // namespace

SmoothedDual::SmoothedDual(const linalg::Source& source, const std::vector<float>& width,
                           const linalg::Team& team)
    : source_(source),
      width_(width),
      team_(team),
      blocks_(linalg::Blocks::split(source.rows(), source.pairs() + kWorkPerRow * source.rows(),
                                    4 * Offset{source.cols()})),
      parts_(blocks_.count),
      key_rates_(source.cols()) {}

void SmoothedDual::evaluate(Estimate& estimate, float slack) {
  const linalg::Prices prices(estimate.prices);
  const bool precise = estimate.needs_float64();
  for (Index j = 0; j < source_.cols(); ++j) {
    key_rates_[j] = kSampledDegree / std::max(kSampledDegree, estimate.key_degrees[j]);
  }
  team_.run(blocks_.count, [&](int b) {
    Part part = std::move(parts_[b]);
    part.keys.assign(source_.cols(), {});
    part.rows.clear();
    part.ends.assign(1, 0);
    linalg::Hits hits(source_.longest_row());
    linalg::Hits full(source_.longest_row());
    source_.visit_range(blocks_.begin(b), blocks_.end(b), [&](Index i, const linalg::Row& row) {
      if (width_[i] == 0) return;
      float level = 0;
      scan_until(row, prices, estimate.reduction(i, precise), -0.5F - slack, hits,
                 [&](float cutoff) {
                   const bool whole = cutoff == kKeepAll || hits.count == row.length;
                   if (!whole && static_cast<float>(hits.count) <= width_[i]) return false;
                   level = linalg::water_level(hits, width_[i]);
                   return whole || level - 0.5F >= cutoff;
                 });
      if (std::isfinite(level)) estimate.thresholds[i] += level * estimate.band;
      linalg::split_at_level(hits, level, full);
      add_row(i, row, hits, full, estimate.noise_of(~i), part);
    });
    parts_[b] = std::move(part);
  });
  gather(estimate);
}

void SmoothedDual::add_row(Index i, const linalg::Row& row, const linalg::Hits& partial,
                           const linalg::Hits& full, const float* noise, Part& part) const {
  Sums* keys = part.keys.data();
  for (Index k = 0; k < full.count; ++k) keys[row.column(full.positions[k])].load += 1;
  const Index count = partial.count;
  if (count == 0) return;

  const Offset first = part.ends.back();
  if (std::ssize(part.columns) < first + count) {
    part.columns.resize(2 * (first + count));
    part.weights.resize(part.columns.size());
  }
  Index* columns = part.columns.data() + first;
  float* rates = part.weights.data() + first;
  const float* key_rates = key_rates_.data();
  const float degree = 1 - 1 / static_cast<float>(count);
  const float row_rate = std::min(1.0F, kSampledDegree / static_cast<float>(count));
  Index kept = 0;
  for (Index k = 0; k < count; ++k) {
    const Index j = row.column(partial.positions[k]);
    keys[j] = {keys[j].load + partial.values[k], keys[j].degree + degree};
    const float rate = std::max(row_rate, key_rates[j]);
    columns[kept] = j;
    rates[kept] = rate;
    kept += static_cast<Index>(noise[j] < rate);
  }
  if (kept < 2) return;
  part.rows.push_back(i);
  part.ends.push_back(first + kept);
}

void SmoothedDual::gather(Estimate& estimate) {
  const Index keys = source_.cols();
  loads.setZero(keys);
  estimate.key_degrees.assign(keys, 0);
  sample.row_start.resize(1);
  sample.columns.clear();
  weights.clear();
  sample_rows.clear();
  for (const Part& part : parts_) {
    for (Index j = 0; j < keys; ++j) {
      loads[j] += part.keys[j].load;
      estimate.key_degrees[j] += part.keys[j].degree;
    }
    const Offset first = sample.edges();
    for (std::size_t k = 1; k < part.ends.size(); ++k) {
      sample.row_start.push_back(first + part.ends[k]);
    }
    sample.columns.insert(sample.columns.end(), part.columns.begin(),
                          part.columns.begin() + part.ends.back());
    weights.insert(weights.end(), part.weights.begin(), part.weights.begin() + part.ends.back());
    sample_rows.insert(sample_rows.end(), part.rows.begin(), part.rows.end());
  }
  for (float& rate : weights) rate = 1 / rate;
  sample.rows = static_cast<Index>(sample_rows.size());
  sample.cols = keys;
  free_edges = Eigen::Map<Eigen::VectorXf>(estimate.key_degrees.data(), keys).cast<double>().sum();
}

}  // namespace maskopt::balancing
