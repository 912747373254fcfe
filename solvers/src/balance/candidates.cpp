#include "balance/candidates.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

#include "maskopt/linalg/random.hpp"

namespace maskopt::balancing {
namespace {

// Up to this many wrong choices in a row are mended one at a time; more, by selection.
constexpr int kMostSwaps = 4;
// One key in this many may be scanned apart, at that share of the cost of a pass.
constexpr Offset kKeysPerWatched = 32;

using Row = Candidates::Row;
constexpr unsigned kTurn = Candidates::kChosen | Candidates::kTurned;

double value(const Row& row, const double* prices, std::size_t k) {
  return row.scores[k] - prices[row.columns[k]];
}

struct Tally {
  double worst_chosen = kInfinity;
  double best_other = -kInfinity;
  Offset chosen = 0;
};

Tally tally(const Row& row, const double* prices) {
  // Looked up, as a branch on the flag would be mispredicted.
  static constexpr std::array<double, 2> kBar{kInfinity, -kInfinity};
  Tally found;
  for (std::size_t k = 0; k < row.flags.size(); ++k) {
    const unsigned chosen = row.flags[k] & Candidates::kChosen;
    found.worst_chosen =
        std::min(found.worst_chosen, std::max(value(row, prices, k), kBar[chosen]));
    found.best_other = std::max(found.best_other, std::min(value(row, prices, k), kBar[chosen]));
    found.chosen += chosen;
  }
  return found;
}

/// Turns the first pair that has this value and is chosen or not as given.
int turn_first(const Row& row, const double* prices, double target, unsigned chosen) {
  for (std::size_t k = 0; k < row.flags.size(); ++k) {
    if (value(row, prices, k) != target || (row.flags[k] & Candidates::kChosen) != chosen) continue;
    row.flags[k] ^= kTurn;
    return 1;
  }
  return 0;
}

/// Chooses the `width` best, with a `favour` for those already chosen. Returns how many turned.
int choose_by_rank(const Row& row, const double* prices, Offset width, double favour) {
  std::vector<std::tuple<double, bool, Index>> order(row.flags.size());
  for (Index k = 0; k < std::ssize(order); ++k) {
    const bool other = (row.flags[k] & Candidates::kChosen) == 0;
    order[k] = {-value(row, prices, k) - (other ? 0 : favour), other, k};
  }
  std::nth_element(order.begin(), order.begin() + width, order.end());
  int turned = 0;
  for (Offset rank = 0; rank < std::ssize(order); ++rank) {
    const auto [cost, other, k] = order[rank];
    if (other != (rank < width)) continue;
    row.flags[k] ^= kTurn;
    ++turned;
  }
  return turned;
}

}  // namespace

struct Candidates::Pricing {
  linalg::Prices prices;
  double typical_price;
  double slack;

  /// Finds the pairs whose value may be above `floor`.
  void scan(const linalg::Row& scores, double floor, linalg::Hits& hits) const {
    // Only the sign counts, and on this scale no difference vanishes in float32.
    constexpr double kMagnified = 1e308;
    linalg::scan(scores, prices, {floor - scores.error, kMagnified, true}, 0, hits);
  }

  [[nodiscard]] double tolerance(double value) const {
    return slack + kRounding * (std::abs(value) + typical_price);
  }
};

std::vector<Index> Candidates::loads() const {
  std::vector<Index> loads(problem_.keys());
  for (const Block& list : lists_) {
    const std::uint8_t* flag = list.flags.data();
    for (const Index column : list.columns) loads[column] += *flag++ & kChosen;
  }
  return loads;
}

std::int64_t Candidates::choose_best(const std::vector<double>& prices, double slack) {
  std::vector<double> sizes(prices.size());
  as_array(sizes) = as_array(prices).abs();
  const Pricing pricing{linalg::Prices(prices), median(std::move(sizes)), slack};
  raise_ceilings(pricing);

  std::vector<std::int64_t> changes(blocks_.count);
  problem_.team.run(blocks_.count, [&](int b) {
    std::int64_t changed = 0;
    std::vector<Index> doubtful = indices(blocks_.begin(b), blocks_.end(b));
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

void Candidates::raise_ceilings(const Pricing& pricing) {
  if (ceiling_prices_.empty()) return;
  std::vector<double> drops = std::move(ceiling_prices_);
  as_array(drops) -= as_array(pricing.prices.wide);
  ceiling_prices_.assign(pricing.prices.wide.begin(), pricing.prices.wide.end());
  // Where a pass is dear, the few keys that got much cheaper are scanned apart.
  double drop = std::ranges::max(drops);
  std::vector<Index> watched;
  if (problem_.source->computed() && drop > 0) {
    std::vector<double> sorted = drops;
    const auto rank = sorted.begin() + std::ssize(sorted) / kKeysPerWatched;
    std::nth_element(sorted.begin(), rank, sorted.end(), std::greater<>());
    drop = *rank;
    std::ranges::copy_if(indices(0, problem_.keys()), std::back_inserter(watched),
                         [&](Index j) { return drops[j] > drop; });
  }
  for (Margin& margin : margins_) margin.ceiling += drop + kRounding * std::abs(drop);
  if (watched.empty()) return;

  const auto source = problem_.source->narrowed(watched);
  problem_.team.run(blocks_.count, [&](int b) {
    linalg::Hits hits(source->longest_row());
    std::vector<Addition> additions;
    source->visit_range(blocks_.begin(b), blocks_.end(b), [&](Index i, const linalg::Row& scores) {
      if (!std::isfinite(margins_[i].ceiling)) return;
      pricing.scan(scores, margins_[i].ceiling, hits);
      admit(b, i, *source, scores, pricing, hits, additions);
    });
    add(b, additions);
  });
}

std::int64_t Candidates::choose_in_row(int block, Index i, const Pricing& pricing) {
  const Row listed = row(block, i);
  const double* prices = pricing.prices.wide.data();
  const Offset width = problem_.degrees.width[i];
  // Only values beyond float64 can leave a row too few pairs, or an order that no rank settles.
  if (std::ssize(listed.flags) < width) throw_overflow();
  std::int64_t turned = 0;
  for (int swaps = 0;; ++swaps) {
    const auto [worst, best, count] = tally(listed, prices);
    margins_[i].worst_chosen = worst;
    margins_[i].best_other = best;
    const double tolerance = pricing.tolerance(worst);
    if (count == width && best <= worst + tolerance) return turned;
    if (count == width && (worst == -kInfinity || swaps > kMostSwaps + 1)) throw_overflow();
    if (swaps >= kMostSwaps || std::abs(count - width) > kMostSwaps) {
      turned += choose_by_rank(listed, prices, width,
                               swaps > kMostSwaps || !std::isfinite(tolerance) ? 0 : tolerance / 2);
      continue;
    }
    if (count >= width) turned += turn_first(listed, prices, worst, kChosen);
    if (count <= width) turned += turn_first(listed, prices, best, 0);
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
    pricing.scan(scores, floor, hits);
    margin.ceiling = floor;
    if (floor == equal || hits.count <= std::ssize(listed) + most) break;
  }
  admit(block, i, *problem_.source, scores, pricing, hits, additions);
}

void Candidates::admit(int block, Index i, const linalg::Source& source, const linalg::Row& scores,
                       const Pricing& pricing, linalg::Hits& hits,
                       std::vector<Addition>& additions) {
  const auto listed = row(block, i).columns;
  Margin& margin = margins_[i];
  const Offset most = problem_.degrees.width[i] + kMostAdded;
  Index fresh = 0;
  auto known = listed.begin();
  for (Index k = 0; k < hits.count; ++k) {
    const Index column = scores.column(hits.positions[k]);
    while (known != listed.end() && *known < column) ++known;
    if (known == listed.end() || *known != column) hits.positions[fresh++] = hits.positions[k];
  }
  if (fresh == 0) return;
  std::vector<double> exact(fresh);
  source.exact(i, scores, {hits.positions.data(), exact.size()}, exact.data());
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
                                    linalg::scramble(Offset{i} * problem_.keys() + columns[k]),
                                    &flags[k]);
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
  merged.first_row = old.first_row;
  merged.resize(std::ssize(old.columns) + std::ssize(additions));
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
  merged.resize(to);
  old = std::move(merged);
}

}  // namespace maskopt::balancing
