#include "balance/smoothed_dual.hpp"

#include <algorithm>

namespace maskopt::balancing {
namespace {

// The Hessian keeps about this many pairs of each row and key. That gives the Newton step to about
// a quarter, which is no worse than the Hessian's own change over a step.
constexpr float kSampledDegree = 12;
constexpr float kMostDetail = 4;
// Shares are cut off at this part of the mean share, within these limits.
constexpr double kTailShare = 0.1;
constexpr double kLeastTail = 1e-4;
constexpr double kLargestTail = 0.01;
// Long tails cost time and only narrow rows need them, so the least grows with the width to this.
constexpr double kAmpleWidth = 10;
// A key with this many undecided pairs shows how closely its scores lie.
constexpr double kTellingDegree = 8;
// A key with fewer keeps what a wider band showed, up to this many times what this band shows.
constexpr double kKeptSpacing = 3;
// Rows up to this long cost less to take whole than to scan again after a poor guess.
constexpr Index kShortRow = 256;

}  // namespace

linalg::Softness softness_for(const linalg::Source& source, const std::vector<float>& width) {
  const double total = Eigen::Map<const Eigen::VectorXf>(width.data(), std::ssize(width)).sum();
  const double mean = total / static_cast<double>(source.pairs() + 1);
  const double least =
      kLeastTail * std::clamp(total / std::max(source.rows(), 1), 1.0, kAmpleWidth);
  return linalg::Softness(static_cast<float>(std::clamp(kTailShare * mean, least, kLargestTail)));
}

SmoothedDual::SmoothedDual(const linalg::Source& source, const std::vector<float>& width,
                           const linalg::Team& team)
    : softness(softness_for(source, width)),
      detail(std::clamp(static_cast<float>(source.cols()) / std::max(source.rows(), 1), 1.0F,
                        kMostDetail)),
      centres(Eigen::ArrayXd::Zero(source.rows())),
      source_(source),
      width_(width),
      team_(team),
      blocks_(cut_rows(source)),
      parts_(blocks_.count) {}

void SmoothedDual::evaluate(Estimate& estimate, float slack) {
  const linalg::Prices prices(estimate.prices);
  const bool precise = estimate.needs_float64();
  const float reach = softness.reach;
  if (estimate.guessed && source_.longest_row() <= kShortRow) slack = -kKeepAll;
  team_.run(blocks_.count, [&](int b) {
    Part part = std::move(parts_[b]);
    part.keys.assign(source_.cols(), Sums::Zero());
    part.free_edges = 0;
    part.rows.clear();
    part.ends.clear();
    part.columns.clear();
    part.weights.clear();
    linalg::Hits hits(source_.longest_row());
    linalg::SoftTop top(source_.longest_row(), softness);
    source_.visit_range(blocks_.begin(b), blocks_.end(b), [&](Index i, const linalg::Row& row) {
      if (width_[i] == 0) return;
      if (row.length > kLongRow) team_.poll();
      scan_until(row, prices, estimate.reduction(i, precise), -reach - slack, hits,
                 [&](float cutoff) {
                   const bool whole = cutoff == kKeepAll || hits.count == row.length;
                   if (!whole && static_cast<float>(hits.count) <= width_[i]) return false;
                   top.fill(hits, width_[i]);
                   // The last of the tail is not worth another scan.
                   return whole || top.level - 0.75F * reach >= cutoff;
                 });
      if (std::isfinite(top.level)) estimate.thresholds[i] += top.level * estimate.band;
      centres[i] = top.centre;
      add_row(i, row, hits, top, estimate.noise_of(~i), part);
    });
    parts_[b] = std::move(part);
  });
  gather(estimate);
}

void SmoothedDual::add_row(Index i, const linalg::Row& row, linalg::Hits& hits,
                           const linalg::SoftTop& top, const float* noise, Part& part) const {
  Index* columns = hits.positions.data();
  if (row.columns != nullptr) {
    std::transform(columns, columns + hits.count, columns,
                   [row](Index at) { return row.column(at); });
  } else if (row.first != 0) {
    std::transform(columns, columns + hits.count, columns,
                   [first = row.first](Index at) { return first + at; });
  }
  // The threshold gives way when a price moves, which takes back part of each slope.
  const float sum = top.slope_sum;
  const float own = sum > 0 ? std::max(0.0F, 1 - top.slope_squares / (sum * sum)) : 0;
  top.scatter(hits, own, part.keys.data()->data());
  if (own == 0) return;
  // The number of pairs that share the row's slope, less one, and fading where that slope is tiny.
  part.free_edges += own * sum * sum / (top.slope_squares + 0.05F);

  top.sample(hits, detail * kSampledDegree / std::max(sum, 1.0F), noise);
  if (hits.count < 2) return;
  part.rows.push_back(i);
  part.columns.insert(part.columns.end(), columns, columns + hits.count);
  part.weights.insert(part.weights.end(), hits.values.data(), hits.values.data() + hits.count);
  part.ends.push_back(std::ssize(part.columns));
}

void SmoothedDual::gather(Estimate& estimate) {
  const Index keys = source_.cols();
  loads.setZero(keys);
  stiffness.setZero(keys);
  drift.setZero(keys);
  free_edges = 0;
  estimate.softness = softness;
  sample.row_start.resize(1);
  sample.columns.clear();
  weights.clear();
  sample_rows.clear();
  for (const Part& part : parts_) {
    for (Index j = 0; j < keys; ++j) {
      loads[j] += part.keys[j][0];
      stiffness[j] += part.keys[j][1];
      drift[j] += part.keys[j][2];
    }
    free_edges += part.free_edges;
    const Offset first = sample.edges();
    for (const Offset end : part.ends) sample.row_start.push_back(first + end);
    sample.columns.insert(sample.columns.end(), part.columns.begin(), part.columns.end());
    weights.insert(weights.end(), part.weights.begin(), part.weights.end());
    sample_rows.insert(sample_rows.end(), part.rows.begin(), part.rows.end());
  }
  sample.rows = static_cast<Index>(sample_rows.size());
  sample.cols = keys;

  // Where shares are small, a key has more undecided pairs than its stiffness says.
  const double pairs_per_stiffness = std::max(1.0, free_edges / (1.5 * stiffness.sum() + 1));
  for (Index j = 0; j < keys; ++j) {
    estimate.key_stiffness[j] = static_cast<float>(stiffness[j]);
    const double degree = pairs_per_stiffness * stiffness[j];
    const double seen = estimate.band / (degree + 2);
    double& spacing = estimate.key_spacing[j];
    spacing = degree >= kTellingDegree ? seen : std::clamp(spacing, seen, kKeptSpacing * seen);
  }
}

}  // namespace maskopt::balancing
