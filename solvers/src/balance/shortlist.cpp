#include "balance/shortlist.hpp"

#include <algorithm>

#include "balance/smoothed_dual.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::balancing {
namespace {

// A row lists twice its width and this many pairs more.
constexpr float kSparePairs = 128;
// Where a pass is cheap, it stops this many bands below its threshold if that comes first.
constexpr float kCheapDepth = 2.5;
constexpr float kDearDepth = 100;
// The list ends in a soft edge a quarter of a band wide, so that tied pairs are drawn by lot.
constexpr float kSharpness = 4;
// The next row's scan starts this many bands below the last row's edge.
constexpr float kAllowance = 0.08F;
// The band is narrowed until the list is this many bands deep.
constexpr double kBandsDeep = 1.5;
// Prices may fall by this share of the list's depth.
constexpr double kLeash = 1;
// Past this share of the depth, a key is priced again on all its pairs.
constexpr double kSafeDepth = 0.6;
// If more than one key in this many needs that, the others are in doubt too.
constexpr Index kKeysPerLost = 30;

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
    if (row.length > kLongRow) problem_.team.poll();
    const auto width = static_cast<float>(problem_.degrees.width[i]);
    const float most = 2 * width + kSparePairs;
    const linalg::Reduction reduction = estimate_.reduction(i, precise_);
    float cutoff = std::max(edge_ - kAllowance, deepest_);
    for (float step = 0.1F;; step *= 2) {
      linalg::scan(row, prices_, reduction, cutoff, hits_);
      const float least = cutoff > deepest_ ? 0.6F * most : width + 16;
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

    const float* lots = estimate_.noise_of(i);
    for (Index k = 0; k < hits_.count; ++k) {
      if (top_.shares[k] <= lots[k]) continue;
      const Index j = row.column(hits_.positions[k]);
      list.add(j, hits_.values[k] / kSharpness - level + prices_.wide[j] * reduction.scale);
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
  estimate.band *= factor;
  estimate.bulk_band *= factor;
}

/// The degrees of the problem on one row in each `stride`. The other rows have no width.
Degrees<float> thinned_degrees(const Problem& problem, Index stride) {
  Degrees<float> degrees = real_degrees(problem);
  double total = 0;
  for (Index i = 0; i < problem.rows(); ++i) {
    const auto lot = static_cast<Index>(linalg::scramble(i / stride) % stride);
    total += degrees.width[i] = lot == i % stride ? degrees.width[i] : 0;
  }
  for (Index j = 0; j < problem.keys(); ++j) {
    scale_loads(degrees, j, total / static_cast<double>(problem.total_width));
  }
  return degrees;
}

struct Shortlist {
  std::unique_ptr<linalg::Source> source;
  double depth;  ///< How many bands below its threshold the usual row is listed.
};

/// Lists the ascending `rows`, leaves the others empty, and corrects the thresholds.
Shortlist draw_shortlist(const Problem& problem, const std::vector<Index>& rows,
                         Estimate& estimate) {
  const auto blocks = linalg::Blocks::split(problem.rows(), problem.source->pairs(), 0);
  const linalg::Prices prices(estimate.prices);
  const bool precise = estimate.needs_float64();
  std::vector<linalg::RowBlock<float>> lists(blocks.count);
  std::vector<double> depths(rows.size());
  std::vector<double> moves(rows.size());
  problem.team.run(blocks.count, [&](int b) {
    Lister lister(problem, prices, precise, estimate);
    auto& start = lister.list.start;
    const std::span own(std::ranges::lower_bound(rows, blocks.begin(b)),
                        std::ranges::lower_bound(rows, blocks.end(b)));
    Offset next = own.data() - rows.data();
    problem.source->visit(own, [&](Index i, const linalg::Row& row) {
      start.resize(i - blocks.begin(b) + 1, start.back());
      const double guess = estimate.thresholds[i];
      depths[next] = lister.add(i, row);
      moves[next++] = estimate.thresholds[i] - guess;
    });
    start.resize(blocks.end(b) - blocks.begin(b) + 1, start.back());
    lists[b] = lister.list;  // A copy sheds the spare capacity.
  });
  // The thresholds of the rows left out are probably off by as much as the others were.
  const double usual_move = median(std::move(moves));
  as_array(estimate.thresholds) += usual_move;
  for (const Index i : rows) estimate.thresholds[i] -= usual_move;
  return {linalg::make_source(problem.keys(), std::move(lists)),
          std::max(median(std::move(depths)), 0.2)};
}

/// Adds the keys that got so much cheaper that rows would want them which the list leaves out.
void add_outgrown_keys(const Degrees<float>& degrees, const std::vector<double>& prices,
                       const std::vector<double>& origin, double depth,
                       std::vector<LostKey>& lost) {
  std::vector<double> moves = prices;
  as_array(moves) -= as_array(origin);
  const double lowest_move = median(moves) - kSafeDepth * depth;
  std::erase_if(lost, [&](const LostKey& key) { return moves[key.key] < lowest_move; });
  for (Index j = 0; j < std::ssize(prices); ++j) {
    if (moves[j] >= lowest_move || prices[j] == 0) continue;
    const int sign = prices[j] > 0 ? 1 : -1;
    const float load = (sign > 0 ? degrees.max_load : degrees.min_load)[j];
    if (load > 0) lost.push_back({j, load, degrees.min_load[j] < degrees.max_load[j] ? sign : 0});
  }
  std::ranges::sort(lost, {}, &LostKey::key);
}

}  // namespace

bool follow_shortlist(const Problem& problem, Leg leg, Index stride, Estimate& estimate) {
  const Degrees<float> degrees = thinned_degrees(problem, stride);
  std::vector<Index> rows = indices(0, problem.rows());
  std::erase_if(rows, [&](Index i) { return degrees.width[i] == 0; });
  const auto [shortlist, depth] = draw_shortlist(problem, rows, estimate);

  // The list's scores are in bands, with each row's threshold as their zero.
  const double unit = estimate.band;
  const auto base = std::exchange(estimate.thresholds, std::vector<double>(problem.rows()));
  change_unit(estimate, 1 / unit);
  estimate.band = std::min(depth / kBandsDeep, 1.0);
  estimate.tied = false;
  leg.unit = unit;
  leg.local = stride > 1;
  leg.leash = kLeash * depth;
  const std::vector<double> origin = estimate.prices;
  auto [settled, lost] = follow_path(problem, *shortlist, degrees, leg, estimate);
  if (settled) add_outgrown_keys(degrees, estimate.prices, origin, depth, lost);
  change_unit(estimate, unit);
  as_array(estimate.thresholds) += as_array(base);

  sweep_keys(*problem.source, std::move(rows), false, lost, estimate);
  return settled && std::ssize(lost) <= problem.keys() / kKeysPerLost;
}

}  // namespace maskopt::balancing
