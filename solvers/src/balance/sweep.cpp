#include "balance/sweep.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "balance/smoothed_dual.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::balancing {
namespace {

// Rows are sampled down to this load for each key, which fixes the load to about a third.
constexpr float kSampledLoad = 8;
// Pairs kept for a key beyond twice its load, for those that are only partly full.
constexpr Index kSpareForKey = 4;

/// A key's best scores less thresholds so far, in a stretch of a shared array.
struct Best {
  Offset first = 0;
  Index wanted = 0;
  Index count = 0;
};

}  // namespace

void sweep_keys(const linalg::Source& source, std::vector<Index> rows, bool rough,
                const std::vector<LostKey>& lost, Estimate& estimate) {
  if (lost.empty() || rows.empty()) return;
  double mean_load = 0;
  std::vector<Index> keys(lost.size());
  std::ranges::transform(lost, keys.begin(), &LostKey::key);
  for (const LostKey& key : lost) mean_load += key.load / static_cast<double>(lost.size());
  // In random order, a pair is ever less likely to be among a key's best so far.
  std::vector<Index> order = linalg::shuffled(std::ssize(rows), lost.size());
  if (rough)
    order.resize(std::ceil(static_cast<double>(rows.size()) * kSampledLoad /
                           std::max<double>(mean_load, kSampledLoad)));
  for (Index& i : order) i = rows[i];
  const float share = static_cast<float>(order.size()) / static_cast<float>(rows.size());
  const auto narrowed = source.computed() ? source.narrowed(keys) : nullptr;

  // A key's bar is the least that can still enter its best; the scan takes it for a price.
  std::vector<double> bars(source.cols(), kInfinity);
  std::vector<Best> best(source.cols());
  Offset room = 0;
  Index most = 0;
  for (const auto& [key, load, sign] : lost) {
    bars[key] = -std::numeric_limits<double>::max();
    best[key] = {room, static_cast<Index>(2 * load * share) + kSpareForKey};
    room += 2 * Offset{best[key].wanted};
    most = std::max(most, 2 * best[key].wanted);
  }
  linalg::Buffer<double> values(room);
  const linalg::Prices prices(bars);
  linalg::Hits hits(std::max(most, source.longest_row()));
  (narrowed ? *narrowed : source).visit(order, [&](Index i, const linalg::Row& row) {
    const double threshold = estimate.thresholds[i];
    linalg::scan(row, prices, {threshold, 1 / estimate.band, true}, 0, hits);
    for (const Index at : std::span(hits.positions).first(hits.count)) {
      const Index j = row.column(at);
      auto& [first, wanted, count] = best[j];
      double* own = values.data() + first;
      own[count++] = row.value(at) - threshold;
      if (count < 2 * wanted) continue;
      std::nth_element(own, own + wanted - 1, own + count, std::greater<>());
      count = wanted;
      bars[j] = own[wanted - 1];
    }
  });

  linalg::SoftTop top(most, linalg::Softness(0.01F));
  for (const auto& [key, load, sign] : lost) {
    const std::span own(values.data() + best[key].first, best[key].count);
    const float amount = load * share;
    if (static_cast<float>(own.size()) <= amount) continue;
    const auto rank = own.begin() + static_cast<Index>(amount);
    std::nth_element(own.begin(), rank, own.end(), std::greater<>());
    hits.count = 0;
    for (const double value : own) {
      hits.values[hits.count++] =
          static_cast<float>(std::clamp((value - *rank) / estimate.band, -8.0, 8.0));
    }
    top.fill(hits, amount);
    const double price = *rank + estimate.band * top.level;
    if (std::abs(price) < kLargestPrice) estimate.prices[key] = sign * price < 0 ? 0 : price;
  }
}

}  // namespace maskopt::balancing
