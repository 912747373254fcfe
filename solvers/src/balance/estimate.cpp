#include "balance/estimate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "balance/newton.hpp"
#include "balance/smoothed_dual.hpp"
#include "maskopt/linalg/random.hpp"
#include "tune.hpp"

namespace maskopt::balancing {
namespace {

// Free edges for each key on the last band. Fewer leave the Hessian in pieces.
TUNE(kLastDegree, 8);
// The same, on the band at which long rows give way to a shortlist.
TUNE(kShortlistDegree, 40);
// A shortlist reaches this many bands below each threshold.
TUNE(kShortlistDepth, 2.5);
// Gathering a price costs about as much as reading this many scores in a row.
TUNE(kGatherCost, 10);
// Pairs of each row in a sample of Q·Kᵀ, and the free edges for each key that a sample supports.
TUNE(kSampledPairs, 384);
TUNE(kSampleDegree, 12);
// A tall problem starts on this many rows for each key, if that is a small share of them.
TUNE(kRowsPerKey, 16);
// A warm start's first band, as a share of a cold start's.
TUNE(kWarmBand, 0.15);
constexpr int kMostShortlists = 8;

/// Some of a source's rows, spread at random.
class SomeRows : public linalg::Source {
 public:
  SomeRows(const Source& all, Index count)
      : Source(count, all.cols(), all.pairs() / all.rows() * count, all.longest_row()), all_(all) {
    const Index stride = all.rows() / count;
    for (Index k = 0; k < count; ++k) {
      originals.push_back(k * stride + static_cast<Index>(linalg::scramble(k) % stride));
    }
  }

  void visit(std::span<const Index> rows, const linalg::RowVisitor& visitor) const override {
    std::vector<Index> mapped;
    for (const Index k : rows) mapped.push_back(originals[k]);
    std::size_t next = 0;
    all_.visit(mapped, [&](Index /*i*/, const linalg::Row& row) { visitor(rows[next++], row); });
  }

  std::vector<Index> originals;

 private:
  const Source& all_;
};

Degrees<float> real_degrees(const Problem& problem) {
  const auto& [width, min_load, max_load] = problem.degrees;
  return {{width.begin(), width.end()},
          {min_load.begin(), min_load.end()},
          {max_load.begin(), max_load.end()}};
}

void scale(std::vector<float>& values, double factor) {
  for (float& value : values) value *= static_cast<float>(factor);
}

/// Keys that have no edge and need none do not count.
double busy_keys(const Problem& problem) {
  return static_cast<double>(std::min<Offset>(problem.keys(), problem.total_width));
}

void start_on_some_rows(const Problem& problem, Index count, Estimate& estimate) {
  const SomeRows source(*problem.source, count);
  Degrees<float> degrees = real_degrees(problem);
  const std::vector<double> thresholds = estimate.thresholds;
  double total = 0;
  for (Index k = 0; k < count; ++k) {
    total += degrees.width[k] = degrees.width[source.originals[k]];
    estimate.thresholds[k] = thresholds[source.originals[k]];
  }
  estimate.thresholds.resize(count);
  const double share = total / static_cast<double>(problem.total_width);
  scale(degrees.min_load, share);
  scale(degrees.max_load, share);
  TUNE(kTallDegree, 30);
  follow_path(problem, source, degrees,
              {"sample", kTallDegree * busy_keys(problem), kInfinity, 0, 0.2, true}, estimate);
  std::vector<double> moves;
  for (Index k = 0; k < count; ++k) {
    moves.push_back(estimate.thresholds[k] - thresholds[source.originals[k]]);
  }
  const double move = median(moves);
  estimate.thresholds = thresholds;
  for (double& threshold : estimate.thresholds) threshold += move;
}

void start_on_some_pairs(const Problem& problem, Estimate& estimate) {
  const auto source = linalg::sample_product(
      problem.scores, std::min(static_cast<Index>(kSampledPairs), problem.keys()), problem.team);
  // Each row and key gets the share of its degree that it has of its pairs.
  Degrees<float> degrees = real_degrees(problem);
  std::vector<Index> drawn(problem.keys());
  source->visit_range(0, problem.rows(), [&](Index i, const linalg::Row& row) {
    degrees.width[i] *= static_cast<float>(row.length) / static_cast<float>(problem.keys());
    for (Index at = 0; at < row.length; ++at) ++drawn[row.columns[at]];
  });
  for (Index j = 0; j < problem.keys(); ++j) {
    const float share = static_cast<float>(drawn[j]) / static_cast<float>(problem.rows());
    degrees.min_load[j] *= share;
    degrees.max_load[j] *= share;
  }
  follow_path(problem, *source, degrees,
              {"sample", kSampleDegree * busy_keys(problem), kInfinity, 0, 0.2, true}, estimate);
}

/// Each row's best pairs as reduced scores, in bands. Returns how far below the thresholds the
/// typical row reaches.
double draw_shortlist(const Problem& problem, Estimate& estimate,
                      std::vector<linalg::RowBlock<float>>& lists) {
  const linalg::Source& source = *problem.source;
  const auto blocks = linalg::Blocks::split(source.rows(), source.pairs(), 0);
  lists.assign(blocks.count, {});
  const linalg::Prices prices(estimate.prices);
  const bool precise = estimate.needs_float64();
  std::vector<double> depths(source.rows());
  problem.team.run(blocks.count, [&](int b) {
    linalg::Hits hits(source.longest_row());
    linalg::SoftTop top(source.longest_row(), linalg::Softness(0.5F));
    linalg::RowBlock<float> list;
    source.visit_range(blocks.begin(b), blocks.end(b), [&](Index i, const linalg::Row& row) {
      const auto width = static_cast<float>(problem.degrees.width[i]);
      TUNE(kListExtra, 128);
      const float most = 2 * width + static_cast<float>(kListExtra);
      const linalg::Reduction reduction = estimate.reduction(i, precise);
      float cutoff = scan_until(row, prices, reduction, -kShortlistDepth, hits,
                                [&](float /*cutoff*/) { return hits.count >= width + 16; });
      // Too many are thinned by a soft edge, an eighth of a band wide, which ties cannot defeat.
      constexpr float kSharpness = 4;
      const float* noise = estimate.noise_of(~i);
      for (Index k = 0; k < hits.count; ++k) hits.values[k] *= kSharpness;
      if (hits.count > most) top.fill(hits, most);
      const float edge = hits.count > most ? top.level - 0.5F : kKeepAll;
      depths[i] = -std::max(cutoff, edge / kSharpness);
      const Offset first = list.start.back();
      list.columns.resize(first + hits.count + 1);
      list.values.resize(list.columns.size());
      Offset end = first;
      for (Index k = 0; k < hits.count; ++k) {
        const Index j = list.columns[end] = row.column(hits.positions[k]);
        list.values[end] = hits.values[k] / kSharpness - reduction.jitter * reduction.noise[j];
        end += static_cast<Offset>(hits.values[k] - edge > noise[(j + k) % problem.keys()]);
      }
      list.columns.resize(end);
      list.values.resize(end);
      list.end_row();
    });
    list.columns.shrink_to_fit();
    list.values.shrink_to_fit();
    lists[b] = std::move(list);
  });
  return median(depths);
}

/// Follows the path on a shortlist, in units of the band and with the present prices as zero.
Arrival follow_shortlist(const Problem& problem, const Degrees<float>& degrees, Leg leg,
                         Estimate& estimate) {
  std::vector<linalg::RowBlock<float>> lists;
  const double depth = draw_shortlist(problem, estimate, lists);
  // The values are restored to scores less thresholds, so that prices keep their meaning.
  const double unit = estimate.band;
  for (auto& list : lists) {
    for (std::size_t e = 0; e < list.values.size(); ++e) {
      list.values[e] = static_cast<float>(list.values[e] + estimate.prices[list.columns[e]] / unit);
    }
  }
  const auto source = linalg::make_source(problem.keys(), std::move(lists));
  const std::vector<double> base =
      std::exchange(estimate.thresholds, std::vector<double>(problem.rows()));
  for (double& price : estimate.prices) price /= unit;
  for (double& spacing : estimate.key_spacing) spacing /= unit;
  estimate.jitter /= unit;
  estimate.band = 1;
  TUNE(kLeash, 0.6);
  leg.leash = kLeash * std::max(depth, 0.5);
  const Arrival arrival = follow_path(problem, *source, degrees, leg, estimate);
  for (double& price : estimate.prices) price *= unit;
  for (Index i = 0; i < problem.rows(); ++i) {
    estimate.thresholds[i] = base[i] + estimate.thresholds[i] * unit;
  }
  for (double& spacing : estimate.key_spacing) spacing *= unit;
  estimate.jitter *= unit;
  estimate.band *= unit;
  return arrival;
}

/// Follows the path to its end on all rows: on a shortlist, once that is much the cheaper.
void finish_path(const Problem& problem, bool first, Estimate& estimate) {
  const linalg::Source& source = *problem.source;
  const Degrees<float> degrees = real_degrees(problem);
  const Leg last{"newton", kLastDegree * busy_keys(problem), kInfinity, 0.5, 0.8};
  std::ranges::fill(estimate.key_spacing, 0);
  const double listed =
      static_cast<double>(problem.total_width) + 2 * kShortlistDegree * busy_keys(problem);
  const bool long_rows =
      kGatherCost * (listed + 32.0 * problem.rows()) < static_cast<double>(source.pairs());
  if (!source.computed()) {
    const Leg whole{"newton",
                    long_rows ? kShortlistDegree * busy_keys(problem) : last.free_edges,
                    kInfinity,
                    0.1,
                    long_rows ? 0.5 : 0.8,
                    first};
    const Arrival arrival = follow_path(problem, source, degrees, whole, estimate);
    if (!long_rows || arrival == Arrival::gave_up) return;
  }
  for (int list = 0; list < kMostShortlists; ++list) {
    if (follow_shortlist(problem, degrees, last, estimate) != Arrival::leashed) break;
  }
}

}  // namespace

Estimate estimate_prices(const Problem& problem) {
  Estimate estimate = starting_point(problem);
  if (problem.total_width == 0) return estimate;
  const auto some_rows = static_cast<Offset>(kRowsPerKey * problem.keys());
  bool first = false;
  if (!problem.warm_start.empty()) {
    estimate.band *= kWarmBand;
  } else if (4 * some_rows <= problem.rows()) {
    start_on_some_rows(problem, static_cast<Index>(some_rows), estimate);
  } else if (problem.source->computed()) {
    start_on_some_pairs(problem, estimate);
  } else {
    first = true;
  }
  finish_path(problem, first, estimate);
  return estimate;
}

Estimate refine_prices(const Problem& problem, Estimate estimate) {
  estimate.band = std::exchange(estimate.jitter, 0) / 4;
  finish_path(problem, false, estimate);
  return estimate;
}

}  // namespace maskopt::balancing
