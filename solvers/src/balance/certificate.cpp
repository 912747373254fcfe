#include "balance/certificate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "balance/blocked.hpp"

namespace maskopt::balancing {
namespace {

// The gap may be this share of the number of edges times the spread of their scores,
constexpr double kRelativeGap = 1e-9;
// plus this share of the numbers that it is computed from.
constexpr double kRounding = 0x1p-47;

struct Totals {
  long double objective = 0;
  double gap = 0;
  double lowest = kInfinity;
  double highest = -kInfinity;
  bool widths_hold = true;
};

/// The dual bound exceeds the row's own score by at most what its other pairs could gain.
void certify_row(const Candidates::Row& listed, double ceiling, const double* prices,
                 std::span<Index> keys, std::vector<Index>& chosen, Totals& totals) {
  if (chosen.size() <= listed.flags.size()) chosen.resize(2 * listed.flags.size() + 1);
  std::size_t count = 0;
  double best_other = ceiling;
  for (Index k = 0; k < std::ssize(listed.flags); ++k) {
    const unsigned in = listed.flags[k] & Candidates::kChosen;
    static constexpr std::array<double, 2> kHide{0, kInfinity};
    best_other = std::max(best_other, listed.scores[k] - prices[listed.columns[k]] - kHide[in]);
    chosen[count] = k;
    count += in;
  }
  if (count != keys.size()) {
    totals.widths_hold = false;
    return;
  }
  double sum = 0;
  double gap = 0;
  double lowest = totals.lowest;
  double highest = totals.highest;
  for (std::size_t at = 0; at < count; ++at) {
    const double score = listed.scores[chosen[at]];
    keys[at] = listed.columns[chosen[at]];
    sum += score;
    gap += std::max(0.0, best_other - (score - prices[keys[at]]));
    lowest = std::min(lowest, score);
    highest = std::max(highest, score);
  }
  totals = {totals.objective + sum, totals.gap + gap, lowest, highest, totals.widths_hold};
}

}  // namespace

std::optional<BalanceResult> certify(const Problem& problem, Candidates& candidates,
                                     const std::vector<double>& prices) {
  const auto& [width, min_load, max_load] = problem.degrees;
  BalanceResult result;
  result.key_prices = prices;
  Pattern& mask = result.mask;
  mask.rows = problem.rows();
  mask.cols = problem.keys();
  std::partial_sum(width.begin(), width.end(), std::back_inserter(mask.row_start));
  mask.columns.resize(problem.total_width);

  const linalg::Blocks& blocks = candidates.blocks();
  std::vector<Totals> parts(blocks.count);
  problem.team.run(blocks.count, [&](int b) {
    Totals totals;
    std::vector<Index> chosen;
    for (Index i = blocks.begin(b); i < blocks.end(b); ++i) {
      certify_row(candidates.row(b, i), candidates.margin(i).ceiling, prices.data(),
                  std::span(mask.columns).subspan(mask.row_start[i], problem.degrees.width[i]),
                  chosen, totals);
    }
    parts[b] = totals;
  });
  Totals all;
  for (const Totals& part : parts) {
    all = {all.objective + part.objective, all.gap + part.gap, std::min(all.lowest, part.lowest),
           std::max(all.highest, part.highest), all.widths_hold && part.widths_hold};
  }
  if (!all.widths_hold) return std::nullopt;

  const std::vector<Index> loads = column_counts(mask.view());
  double priced = 0;
  for (Index j = 0; j < problem.keys(); ++j) {
    if (loads[j] < min_load[j] || loads[j] > max_load[j]) return std::nullopt;
    all.gap +=
        prices[j] * static_cast<double>((prices[j] > 0 ? max_load[j] : min_load[j]) - loads[j]);
    priced += std::abs(prices[j]) * loads[j];
  }
  result.objective = static_cast<double>(all.objective);
  result.bound = static_cast<double>(all.objective + all.gap);
  if (!std::isfinite(result.objective)) throw_overflow();
  if (!loads.empty()) {
    result.min_load = std::ranges::min(loads);
    result.max_load = std::ranges::max(loads);
  }
  if (problem.total_width > 0) {
    // Rounding is that of the chosen scores, so prices far beyond them count against the proof.
    const auto edges = static_cast<double>(problem.total_width);
    const double size = std::max(std::abs(all.lowest), std::abs(all.highest));
    const double allowed = edges * (kRelativeGap * (all.highest - all.lowest) + kRounding * size);
    const double doubt = problem.warm_start.empty() ? -kRounding * priced : 0x1p-52 * priced;
    if (!(all.gap + doubt <= allowed)) return std::nullopt;
  }
  Iteration{.imbalance = 0, .gap = all.gap}.write(problem.log, "certificate", 1);
  return result;
}

}  // namespace maskopt::balancing
