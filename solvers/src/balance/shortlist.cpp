#include "balance/shortlist.hpp"

#include <algorithm>

#include "balance/smoothed_dual.hpp"
#include "tune.hpp"

namespace maskopt::balancing {
namespace {

// A row lists twice its width and this many pairs more.
TUNE(kSparePairs, 128);
// Where a pass is cheap, it stops this many bands below its threshold if that comes first.
constexpr float kCheapDepth = 2.5;
constexpr float kDearDepth = 100;
// The list ends in a soft edge a quarter of a band wide, so that tied pairs are drawn by lot.
constexpr float kSharpness = 4;
// The next row's scan starts this many bands below the last row's edge.
constexpr float kAllowance = 0.08F;
// The band is narrowed until the list is this many bands deep.
TUNE(kBandsDeep, 1.5);
// Prices may move this share of the list's depth before it must be drawn again.
TUNE(kLeash, 1);

/// Lists rows one after another, as scores less the row's threshold, in bands.
class Lister {
 public:
  Lister(const Problem& problem, const linalg::Prices& prices, bool precise, Estimate& estimate)
      : problem_(problem),
        prices_(prices),
        precise_(precise),
        estimate_(estimate),
        deepest_(problem.source->computed() ? -kDearDepth : -kCheapDepth),
        hits_(problem.source->longest_row()),
        top_(problem.source->longest_row(), linalg::Softness(0.5F)) {}

  /// Moves the row's threshold to its last chosen pair. Returns how far below that the list ends.
  float add(Index i, const linalg::Row& row) {
    const auto width = static_cast<float>(problem_.degrees.width[i]);
    const float most = 2 * width + kSparePairs;
    const linalg::Reduction reduction = estimate_.reduction(i, precise_);
    float cutoff = std::max(edge_ - kAllowance, deepest_);
    for (float step = 0.1F;; step *= 2) {
      linalg::scan(row, prices_, reduction, cutoff, hits_);
      const float least = cutoff > deepest_ ? 0.8F * most : width + 16;
      if (hits_.count >= least || hits_.count == problem_.allowed[i] || cutoff == kKeepAll) break;
      cutoff = step < kDearDepth ? cutoff - step : kKeepAll;
    }

    const float foot = std::max(cutoff, deepest_);
    for (Index k = 0; k < hits_.count; ++k) hits_.values[k] = (hits_.values[k] - foot) * kSharpness;
    top_.fill(hits_, width);
    const float level = top_.level / kSharpness;
    top_.fill(hits_, most);
    edge_ = foot + std::max(0.0F, top_.level / kSharpness);
    estimate_.thresholds[i] += (foot + level) * estimate_.band;

    const float* lots = estimate_.noise_of(~i);
    for (Index k = 0; k < hits_.count; ++k) {
      if (top_.shares[k] <= lots[k]) continue;
      const Index j = row.column(hits_.positions[k]);
      list.add(j, hits_.values[k] / kSharpness - level - reduction.jitter * reduction.noise[j] +
                      prices_.wide[j] * reduction.scale);
    }
    list.end_row();
    return foot + level - edge_;
  }

  linalg::RowBlock<float> list;

 private:
  const Problem& problem_;
  const linalg::Prices& prices_;
  bool precise_;
  Estimate& estimate_;
  float deepest_;
  float edge_ = -kCheapDepth;
  linalg::Hits hits_;
  linalg::SoftTop top_;
};

void change_unit(Estimate& estimate, double factor) {
  as_array(estimate.prices) *= factor;
  as_array(estimate.thresholds) *= factor;
  as_array(estimate.key_spacing) *= factor;
  estimate.jitter *= factor;
  estimate.band *= factor;
}

}  // namespace

Arrival follow_shortlist(const Problem& problem, Leg leg, Estimate& estimate) {
  const linalg::Source& source = *problem.source;
  const auto blocks = linalg::Blocks::split(source.rows(), source.pairs(), 0);
  const linalg::Prices prices(estimate.prices);
  const bool precise = estimate.needs_float64();
  std::vector<linalg::RowBlock<float>> lists(blocks.count);
  std::vector<double> depths(source.rows());
  problem.team.run(blocks.count, [&](int b) {
    Lister lister(problem, prices, precise, estimate);
    source.visit_range(blocks.begin(b), blocks.end(b),
                       [&](Index i, const linalg::Row& row) { depths[i] = lister.add(i, row); });
    lists[b] = lister.list;  // A copy sheds the spare capacity.
  });
  const auto shortlist = linalg::make_source(problem.keys(), std::move(lists));

  const double unit = estimate.band;
  const std::vector<double> base = std::exchange(estimate.thresholds, std::vector<double>(problem.rows()));
  change_unit(estimate, 1 / unit);
  const double depth = std::max(median(std::move(depths)), 0.2);
  estimate.band = std::min(depth / kBandsDeep, 1.0);
  leg.leash = kLeash * depth;
  const Arrival arrival = follow_path(problem, *shortlist, real_degrees(problem), leg, estimate);
  change_unit(estimate, unit);
  as_array(estimate.thresholds) += as_array(base);
  return arrival;
}

}  // namespace maskopt::balancing
