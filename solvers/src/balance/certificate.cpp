#include "balance/certificate.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace maskopt::balancing {
namespace {

// The gap may be this share of the number of edges times the spread of their scores,
constexpr double kRelativeGap = 1e-9;
// plus this share of the numbers that it is computed from.
constexpr double kRounding = 0x1p-47;
// The core admits swaps, and lets the simplex move prices, up to about this far beyond need.
constexpr double kPathExcess = 1e4;

struct Totals {
  long double objective = 0;
  double gap = 0;
  double lowest = kInfinity;
  double highest = -kInfinity;

  void add(const Totals& other) {
    objective += other.objective;
    gap += other.gap;
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
  }
};

/// Writes the row's chosen keys. Its part of the gap is at most what each of them would gain by
/// giving way to the best of the others.
Totals certify_row(const Candidates::Row& listed, const Candidates::Margin& margin,
                   const double* prices, std::span<Index> keys, linalg::Buffer<Index>& chosen) {
  chosen.resize(listed.flags.size() + 1);
  std::size_t count = 0;
  for (Index k = 0; k < std::ssize(listed.flags); ++k) {
    chosen[count] = k;
    count += listed.flags[k] & Candidates::kChosen;
  }
  if (count != keys.size()) throw std::logic_error("a row of the mask has the wrong width");
  const double best_other =
      std::max({margin.best_other, margin.ceiling, std::numeric_limits<double>::lowest()});
  Totals totals;
  for (std::size_t at = 0; at < count; ++at) {
    const double score = listed.scores[chosen[at]];
    keys[at] = listed.columns[chosen[at]];
    totals.objective += score;
    totals.gap += best_other - std::min(best_other, score - prices[keys[at]]);
    totals.lowest = std::min(totals.lowest, score);
    totals.highest = std::max(totals.highest, score);
  }
  return totals;
}

/// A mask that holds nothing but the largest score there is needs no prices for its proof.
bool all_largest(const Problem& problem, const Totals& totals) {
  return !problem.largest.empty() &&
         std::ranges::all_of(problem.largest, [&](double score) { return score <= totals.lowest; });
}

/// No scores force a price beyond a path through every node, each step as long as the largest score
/// that is chosen or wanted. Larger prices have run away, and excuse no rounding.
bool forced(const Problem& problem, const std::vector<double>& prices, double size) {
  for (const double score : problem.largest) {
    if (std::isfinite(score)) size = std::max(size, std::abs(score));
  }
  const double nodes = static_cast<double>(problem.rows()) + problem.keys();
  return as_array(prices).abs().maxCoeff() <= kPathExcess * nodes * size;
}

}  // namespace

Certified certify(const Problem& problem, Candidates& candidates,
                  const std::vector<double>& prices) {
  const Degrees<std::int64_t>& degrees = problem.degrees;
  Certified answer;
  BalanceResult& result = answer.result;
  Pattern& mask = result.mask = blank_mask(problem);

  const linalg::Blocks& blocks = candidates.blocks();
  std::vector<Totals> parts(blocks.count);
  problem.team.run(blocks.count, [&](int b) {
    Totals totals;
    linalg::Buffer<Index> chosen;
    for (Index i = blocks.begin(b); i < blocks.end(b); ++i) {
      const auto keys = std::span(mask.columns).subspan(mask.row_start[i], degrees.width[i]);
      const Totals row =
          certify_row(candidates.row(b, i), candidates.margin(i), prices.data(), keys, chosen);
      totals.add(i < problem.queries ? row : Totals{.gap = row.gap});
    }
    parts[b] = totals;
  });
  Totals all;
  for (const Totals& part : parts) all.add(part);
  result.objective = static_cast<double>(all.objective);
  if (!std::isfinite(result.objective)) throw_overflow();
  result.key_prices = prices;
  const bool empty = all.lowest > all.highest;
  if (empty || all_largest(problem, all)) {
    std::ranges::fill(result.key_prices, 0);
    all.gap = 0;
  }

  const std::vector<Index> loads = column_counts(mask.view());
  double priced = 0;
  for (Index j = 0; j < problem.keys(); ++j) {
    if (loads[j] < degrees.min_load[j] || loads[j] > degrees.max_load[j]) {
      throw std::logic_error("a key of the mask has the wrong load");
    }
    const double price = result.key_prices[j];
    all.gap += price *
               static_cast<double>((price > 0 ? degrees.max_load : degrees.min_load)[j] - loads[j]);
    priced += std::abs(price) * loads[j];
  }
  note_loads(loads, 0, result);
  result.bound = static_cast<double>(all.objective + all.gap);
  Iteration{.imbalance = 0,
            .gap = all.gap,
            .bound = problem.traced_score.value_or(Iteration::kEmpty) + result.bound}
      .write(problem.log, "certificate", 1);

  if (empty) all.lowest = all.highest = 0;
  const double spread = all.highest - all.lowest;
  const double size = std::max(std::abs(all.lowest), std::abs(all.highest));
  const double allowed =
      static_cast<double>(problem.total_width) * (kRelativeGap * spread + kRounding * size);
  answer.scale = spread > 0 ? spread : size;
  if (all.gap + 0x1p-52 * priced <= allowed) {
    answer.proof = Proof::holds;
  } else if (all.gap <= allowed + kRounding * priced && forced(problem, result.key_prices, size)) {
    answer.proof = Proof::coarse;
  }
  return answer;
}

}  // namespace maskopt::balancing
