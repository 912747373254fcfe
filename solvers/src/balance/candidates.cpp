#include "balance/candidates.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "balance/smoothed_dual.hpp"
#include "maskopt/linalg/random.hpp"
#include "tune.hpp"

namespace maskopt::balancing {
namespace {

// A key's pairs are listed to this many of its spacings below the thresholds.
TUNE(kListDepth, 14);
// Among ties, pairs within this many bands of the threshold form the first core.
TUNE(kTiedCore, 7);
// Values within this share of the numbers that they were computed from count as equal.
constexpr double kRounding = 0x1p-49;
// A scan adds at most the row's width and this many pairs, so that memory follows the mask.
constexpr Offset kMostAdded = 64;
// Up to this many wrong choices in a row are mended one at a time; more, by selection.
constexpr int kMostSwaps = 4;

}  // namespace

struct Candidates::Pricing {
  linalg::Prices prices;
  double typical_price;
  double slack;

  [[nodiscard]] double tolerance(double value) const {
    return slack + kRounding * (std::abs(value) + typical_price);
  }
};

Candidates::Candidates(const Problem& problem, const Estimate& estimate)
    : problem_(problem),
      blocks_(linalg::Blocks::split(problem.rows(), problem.source->pairs() + 256 * problem.rows(),
                                    4 * Offset{problem.keys()})),
      lists_(blocks_.count),
      margins_(problem.rows()),
      ceiling_prices_(estimate.prices),
      band_(estimate.band),
      depth_(kListDepth * median(estimate.key_spacing)),
      tied_(estimate.jitter > 0) {
  // A key whose scores lie far apart is listed deeper, by a discount on its price.
  std::vector<float> extra_depth(problem.keys());
  for (Index j = 0; !tied_ && j < problem.keys(); ++j) {
    const double extra = std::max(0.0, kListDepth * estimate.key_spacing[j] - depth_);
    ceiling_prices_[j] -= extra;
    extra_depth[j] = static_cast<float>(extra / band_);
  }
  const linalg::Prices prices(ceiling_prices_);
  problem.team.run(blocks_.count, [&](int b) { list_block(b, estimate, prices, extra_depth); });
}

void Candidates::list_block(int block, const Estimate& estimate, const linalg::Prices& prices,
                            const std::vector<float>& extra_depth) {
  const linalg::Source& source = *problem_.source;
  const bool precise = estimate.needs_float64();
  Block list;
  linalg::Hits hits(source.longest_row());
  source.visit_range(
      blocks_.begin(block), blocks_.end(block), [&](Index i, const linalg::Row& row) {
        const Offset width = problem_.degrees.width[i];
        const float cutoff = scan_until(row, prices, estimate.reduction(i, precise),
                                        static_cast<float>(-depth_ / band_), hits,
                                        [&](float /*cutoff*/) { return hits.count >= width; });
        // The scan's own rounding is far below a hundredth of the band.
        margins_[i].ceiling = estimate.thresholds[i] + (cutoff + 0.01 * (1 - cutoff)) * band_ +
                              row.error + kRounding * std::abs(estimate.thresholds[i]);
        if (hits.count < width) {
          // The row needs scores so low that their reduced scores overflow.
          linalg::scan(row, prices, linalg::kAllAllowed, kKeepAll, hits);
        }
        if (hits.count > 4 * width + 4 * kMostAdded) {
          std::vector<float> values(hits.values.begin(), hits.values.begin() + hits.count);
          const auto last = values.begin() + width + kMostAdded;
          std::nth_element(values.begin(), last, values.end(), std::greater<>());
          if (*last > kKeepAll) {
            Offset equals = std::count(values.begin(), last + 1, *last);
            Index kept = 0;
            for (Index k = 0; k < hits.count; ++k) {
              if (hits.values[k] < *last || (hits.values[k] == *last && equals-- <= 0)) continue;
              hits.values[kept] = hits.values[k];
              hits.positions[kept++] = hits.positions[k];
            }
            hits.count = kept;
            margins_[i].ceiling = kInfinity;
          }
        }
        if (hits.count == problem_.allowed[i]) margins_[i].ceiling = -kInfinity;

        const Offset first = list.start.back();
        const Offset end = first + hits.count;
        if (i == blocks_.begin(block)) {
          const Offset expected = (end + 8) * (blocks_.end(block) - i);
          list.columns.reserve(expected);
          list.scores.reserve(expected);
          list.flags.reserve(expected);
        }
        list.start.push_back(end);
        list.columns.resize(end);
        list.scores.resize(end);
        list.flags.resize(end);
        const std::span positions(hits.positions.data(), hits.count);
        source.exact(i, row, positions, list.scores.data() + first);
        const float core = tied_ ? static_cast<float>(kTiedCore / kListDepth * depth_ / band_) : -1;
        Index* columns = list.columns.data() + first;
        std::uint8_t* flags = list.flags.data() + first;
        const float* values = hits.values.data();
        const float* extra = extra_depth.data();
        std::ranges::transform(positions, columns, [row](Index at) { return row.column(at); });
        for (std::size_t k = 0; k < positions.size(); ++k) {
          flags[k] = static_cast<int>(values[k] > extra[columns[k]]) * kChosen +
                     static_cast<int>(std::abs(values[k]) < core) * kInCore;
        }
      });
  lists_[block] = std::move(list);
}

Candidates::Row Candidates::row(int block, Index i) {
  Block& list = lists_[block];
  const Offset first = list.start[i - blocks_.begin(block)];
  const auto count = static_cast<std::size_t>(list.start[i - blocks_.begin(block) + 1] - first);
  return {{list.columns.data() + first, count},
          {list.scores.data() + first, count},
          {list.flags.data() + first, count}};
}

std::int64_t Candidates::choose_best(const std::vector<double>& prices, double slack) {
  double drop = -kInfinity;
  std::vector<double> sizes(prices.size());
  for (std::size_t j = 0; j < prices.size(); ++j) {
    drop = std::max(drop, ceiling_prices_[j] - prices[j]);
    sizes[j] = std::abs(prices[j]);
  }
  ceiling_prices_ = prices;
  const Pricing pricing{linalg::Prices(prices), median(std::move(sizes)), slack};

  std::vector<std::int64_t> changes(blocks_.count);
  problem_.team.run(blocks_.count, [&](int b) {
    std::int64_t changed = 0;
    std::vector<Index> doubtful;
    for (Index i = blocks_.begin(b); i < blocks_.end(b); ++i) {
      margins_[i].ceiling += drop + kRounding * std::abs(drop);
      doubtful.push_back(i);
    }
    linalg::Hits hits(problem_.source->longest_row());
    std::vector<Addition> additions;
    while (!doubtful.empty()) {
      std::erase_if(doubtful, [&](Index i) {
        changed += choose_in_row(b, i, pricing);
        const Margin& margin = margins_[i];
        return margin.ceiling <= margin.worst_chosen + pricing.tolerance(margin.worst_chosen);
      });
      additions.clear();
      problem_.source->visit(doubtful, [&](Index i, const linalg::Row& scores) {
        scan_row(b, i, scores, pricing, hits, additions);
      });
      add(b, additions);
      doubtful.clear();
      for (const Addition& addition : additions) {
        if (doubtful.empty() || doubtful.back() != addition.row) doubtful.push_back(addition.row);
      }
      problem_.team.poll();
    }
    changes[b] = changed;
  });
  return std::reduce(changes.begin(), changes.end());
}

std::int64_t Candidates::choose_in_row(int block, Index i, const Pricing& pricing) {
  const auto [columns, scores, flags] = row(block, i);
  const double* prices = pricing.prices.wide.data();
  const auto value = [&, columns = columns, scores = scores](std::size_t k) {
    return scores[k] - prices[columns[k]];
  };
  const Offset width = problem_.degrees.width[i];
  Margin& margin = margins_[i];
  std::int64_t changed = 0;
  for (int swaps = 0;; ++swaps) {
    static constexpr std::array<double, 3> kHide{kInfinity, 0, kInfinity};
    double worst = kInfinity;
    double best = -kInfinity;
    Offset count = 0;
    for (std::size_t k = 0; k < flags.size(); ++k) {
      const unsigned chosen = flags[k] & kChosen;
      worst = std::min(worst, value(k) + kHide[chosen]);
      best = std::max(best, value(k) - kHide[chosen + 1]);
      count += chosen;
    }
    margin.worst_chosen = worst;
    margin.best_other = best;
    if (count == width && best <= worst + pricing.tolerance(worst)) return changed;

    const auto flip = [&, flags = flags](std::size_t k) {
      flags[k] ^= kChosen | kTurned;
      ++changed;
    };
    if (swaps == kMostSwaps || std::abs(count - width) > kMostSwaps) {
      std::vector<std::pair<double, Index>> order;
      for (Index k = 0; k < std::ssize(flags); ++k) {
        const double favour = (flags[k] & kChosen) != 0 ? pricing.tolerance(value(k)) / 2 : 0;
        order.emplace_back(-value(k) - favour,
                           2 * k + ((flags[k] & kChosen) != 0 ? -2 * std::ssize(flags) : 0));
      }
      std::nth_element(order.begin(), order.begin() + width, order.end());
      for (Offset rank = 0; rank < std::ssize(order); ++rank) {
        const Index code = order[rank].second;
        if ((code < 0) != (rank < width)) flip(code / 2 + (code < 0 ? std::ssize(flags) : 0));
      }
      continue;
    }
    const auto find = [&, flags = flags](double target, unsigned chosen) {
      std::size_t k = 0;
      while (value(k) != target || (flags[k] & kChosen) != chosen) ++k;
      return k;
    };
    if (count >= width) flip(find(worst, kChosen));
    if (count <= width) flip(find(best, 0));
  }
}

void Candidates::scan_row(int block, Index i, const linalg::Row& scores, const Pricing& pricing,
                          linalg::Hits& hits, std::vector<Addition>& additions) {
  const auto listed = row(block, i).columns;
  Margin& margin = margins_[i];
  const Offset most = problem_.degrees.width[i] + kMostAdded;
  const double equal = margin.worst_chosen + pricing.tolerance(margin.worst_chosen);
  // Pairs a little below the chosen ones are worth listing too, unless ties make them too many.
  for (const double floor : {tied_ ? equal : margin.worst_chosen - depth_, equal}) {
    // The scale only keeps the smallest difference from vanishing in float32.
    linalg::scan(scores, pricing.prices,
                 {floor - scores.error, std::min(1e20 / band_, 1e308), true}, 0, hits);
    margin.ceiling = floor;
    if (floor == equal || hits.count <= std::ssize(listed) + most) break;
  }

  Index fresh = 0;
  auto known = listed.begin();
  for (Index k = 0; k < hits.count; ++k) {
    const Index column = scores.column(hits.positions[k]);
    while (known != listed.end() && *known < column) ++known;
    if (known == listed.end() || *known != column) hits.positions[fresh++] = hits.positions[k];
  }
  if (fresh == 0) return;
  std::vector<double> exact(fresh);
  problem_.source->exact(i, scores, {hits.positions.data(), exact.size()}, exact.data());
  const auto value = [&](const Addition& pair) {
    return pair.score - pricing.prices.wide[pair.column];
  };
  const Offset first = std::ssize(additions);
  for (Index k = 0; k < fresh; ++k) {
    const Addition pair{i, scores.column(hits.positions[k]), exact[k], 0};
    if (value(pair) > margin.ceiling) additions.push_back(pair);
  }
  if (std::ssize(additions) - first <= most) return;
  const auto begin = additions.begin() + first;
  std::ranges::nth_element(begin, begin + most, additions.end(), std::greater<>(), value);
  margin.ceiling = value(begin[most]);
  additions.resize(first + most);
  std::ranges::sort(begin, additions.end(), {}, &Addition::column);
}

void Candidates::take_back(const std::vector<double>& prices, int swaps) {
  problem_.team.run(blocks_.count, [&](int b) {
    // For dropped and for gained pairs: how little the change is worth, and a lot to break ties.
    std::array<std::vector<std::tuple<double, std::uint64_t, std::uint8_t*>>, 2> turned;
    for (Index i = blocks_.begin(b); i < blocks_.end(b); ++i) {
      const auto [columns, scores, flags] = row(b, i);
      for (std::size_t k = 0; k < flags.size(); ++k) {
        if ((flags[k] & kTurned) == 0) continue;
        const unsigned gained = flags[k] & kChosen;
        const double value = scores[k] - prices[columns[k]];
        flags[k] ^= kChosen | kTurned;
        turned[gained].emplace_back(gained != 0 ? -value : value,
                                    linalg::scramble(Offset{i} * problem_.keys() + columns[k]), &flags[k]);
      }
      for (auto& side : turned) {
        const auto end = side.begin() + std::min<Offset>(swaps, std::ssize(side));
        std::nth_element(side.begin(), end, side.end());
        std::for_each(side.begin(), end, [](auto& pair) { *std::get<2>(pair) |= kInCore; });
        side.clear();
      }
    }
  });
}

void Candidates::add(int block, const std::vector<Addition>& additions) {
  if (additions.empty()) return;
  Block& old = lists_[block];
  Block merged;
  const std::size_t most = old.columns.size() + additions.size();
  merged.columns.resize(most);
  merged.scores.resize(most);
  merged.flags.resize(most);
  Offset from = 0;
  Offset to = 0;
  const auto copy_until = [&](Offset end) {
    std::copy_n(old.columns.data() + from, end - from, merged.columns.data() + to);
    std::copy_n(old.scores.data() + from, end - from, merged.scores.data() + to);
    std::copy_n(old.flags.data() + from, end - from, merged.flags.data() + to);
    to += end - from;
    from = end;
  };
  auto next = additions.begin();
  for (Index i = blocks_.begin(block); i < blocks_.end(block); ++i) {
    const Offset end = old.start[i - blocks_.begin(block) + 1];
    for (; next != additions.end() && next->row == i; ++next) {
      const Index* columns = old.columns.data();
      copy_until(std::lower_bound(columns + from, columns + end, next->column) - columns);
      if (from < end && columns[from] == next->column) {
        old.flags[from] |= next->flags;
        continue;
      }
      merged.columns[to] = next->column;
      merged.scores[to] = next->score;
      merged.flags[to++] = next->flags;
    }
    copy_until(end);
    merged.start.push_back(to);
  }
  merged.columns.resize(to);
  merged.scores.resize(to);
  merged.flags.resize(to);
  old = std::move(merged);
}

}  // namespace maskopt::balancing
