#include "certificate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>

#include "candidates.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt::cli {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The definition of optimal: the gap is at most this × pairs chosen × the spread of their scores,
constexpr double kRelativeGap = 1e-9;
/// plus this × the sum of their magnitudes, for the rounding of a score and of its price. Neither
/// part depends on prices or on unchosen scores, so a forged file cannot widen them.
constexpr double kRounding = 4 * std::numeric_limits<double>::epsilon();

/// score − price with no rounding (Knuth's two-sum), so that a huge price cannot hide a score.
struct Reduced {
  Reduced(double score, double price) : high(score - price) {
    const double price_part = high - score;
    low = (score - (high - price_part)) - (price + price_part);
  }
  bool operator<(const Reduced& other) const {
    return high < other.high || (high == other.high && low < other.low);
  }
  double operator-(const Reduced& other) const { return (high - other.high) + (low - other.low); }

  double high;
  double low;
};

/// What some rows add up to.
struct Totals {
  std::string violation;
  std::exception_ptr error;
  long double objective = 0;
  double gap = 0;
  double rounding = 0;
  double lowest = kInfinity;
  double highest = -kInfinity;

  void add(const Totals& later) {
    if (later.error) std::rethrow_exception(later.error);
    if (violation.empty()) violation = later.violation;
    objective += later.objective;
    gap += later.gap;
    rounding += later.rounding;
    lowest = std::min(lowest, later.lowest);
    highest = std::max(highest, later.highest);
  }
};

/// One thread's workspace.
class RowChecker {
 public:
  RowChecker(const Scores& scores, std::span<const double> packed_keys,
             std::span<const double> prices)
      : reader_(scores, packed_keys),
        prices_(prices),
        place_(scores.cols()),
        is_chosen_(scores.cols()) {}

  void check(Index i, std::span<const Index> chosen, Totals& totals) {
    const std::span<const Candidate> candidates = reader_.row(i);
    index_candidates(i, candidates);
    inside_.clear();
    for (const Index key : chosen) {
      const auto [row, at] = place_[key];
      if (row != i || candidates[at].score == -kInfinity) {
        if (totals.violation.empty()) {
          totals.violation = fmt::format("row {} keeps key {}, which is forbidden", i, key);
        }
        return;
      }
      const double score = candidates[at].score;
      inside_.emplace_back(score, prices_[key]);
      totals.objective += score;
      totals.rounding += kRounding * reader_.magnitude(i, candidates[at]);
      totals.lowest = std::min(totals.lowest, score);
      totals.highest = std::max(totals.highest, score);
    }
    if (!chosen.empty()) totals.gap += gain_from_swaps(candidates, chosen);
  }

 private:
  struct Place {
    Index row = -1;
    Index position = 0;
  };

  void index_candidates(Index i, std::span<const Candidate> candidates) {
    for (Index at = 0; at < std::ssize(candidates); ++at) {
      const auto [key, score] = candidates[at];
      if (!(score < kInfinity)) {
        throw std::invalid_argument(fmt::format("row {}, column {} is {}", i, key, score));
      }
      if (place_[key].row == i) {
        throw std::invalid_argument(fmt::format("row {}, column {} is repeated", i, key));
      }
      place_[key] = {i, at};
    }
  }

  /// Trades the worst chosen keys for the best others for as long as that pays.
  double gain_from_swaps(std::span<const Candidate> candidates, std::span<const Index> chosen) {
    if (std::any_of(inside_.begin(), inside_.end(), [](auto r) { return std::isinf(r.high); })) {
      return kInfinity;
    }
    const Reduced worst = *std::min_element(inside_.begin(), inside_.end());
    for (const Index key : chosen) is_chosen_[key] = 1;
    outside_.clear();
    for (const auto [key, score] : candidates) {
      if (score - prices_[key] < worst.high || is_chosen_[key] != 0) continue;
      if (const Reduced reduced(score, prices_[key]); worst < reduced) outside_.push_back(reduced);
    }
    for (const Index key : chosen) is_chosen_[key] = 0;
    if (outside_.empty()) return 0;
    const auto swaps = std::min(std::ssize(inside_), std::ssize(outside_));
    std::sort(inside_.begin(), inside_.end());
    std::partial_sort(outside_.begin(), outside_.begin() + swaps, outside_.end(),
                      [](const Reduced& a, const Reduced& b) { return b < a; });
    double gain = 0;
    for (std::ptrdiff_t at = 0; at < swaps && inside_[at] < outside_[at]; ++at) {
      gain += outside_[at] - inside_[at];
    }
    return gain;
  }

  CandidateReader reader_;
  std::span<const double> prices_;
  std::vector<Place> place_;  ///< Where each key was last seen among a row's candidates.
  std::vector<std::uint8_t> is_chosen_;
  std::vector<Reduced> inside_;
  std::vector<Reduced> outside_;
};

Totals check_rows(const Scores& scores, const Pattern& mask, Index first_row,
                  std::span<const double> prices, const io::ReadOptions& options) {
  // Fixed, so that sums are taken in the same order at any thread count.
  constexpr Offset kMostParts = 64;
  constexpr Offset kBlock = CandidateReader::kBlockRows;
  const Offset blocks = (scores.rows() + kBlock - 1) / kBlock;
  std::vector<Totals> parts(std::min(blocks, kMostParts));
  const auto start = [&](Offset part) {
    return static_cast<Index>(
        std::min<Offset>(part * blocks / std::ssize(parts) * kBlock, scores.rows()));
  };
  const std::vector<double> packed_keys = pack_keys(scores);
  const auto check_part = [&](int part) {
    RowChecker checker(scores, packed_keys, prices);
    try {
      for (Index i = start(part), end = start(part + 1); i < end; ++i) {
        if (options.stop.stop_requested()) throw io::Cancelled();
        checker.check(i, mask.row(first_row + i), parts[part]);
      }
    } catch (const std::invalid_argument&) {
      parts[part].error = std::current_exception();  // So that the first row's is reported.
    }
  };
  const auto count = static_cast<int>(parts.size());
  linalg::Team::assemble(
      count > 1 ? options.threads : 1, [] {},
      [&](const linalg::Team& team) { team.run(count, check_part); });
  Totals totals;
  for (const Totals& part : parts) totals.add(part);
  return totals;
}

/// The bounds on one key's load, given the item's number of chosen pairs.
std::pair<Offset, Offset> load_bounds(const BalanceProblem& problem, Offset position,
                                      Offset pairs) {
  const Offset rows = problem.scores.rows;
  const Offset cols = problem.scores.cols;
  if (problem.min_load.empty() && problem.max_load.empty()) {
    return {pairs / cols, (pairs + cols - 1) / cols};
  }
  return {problem.min_load.empty() ? 0 : count_at(problem.min_load, position),
          problem.max_load.empty() ? rows : std::min(rows, count_at(problem.max_load, position))};
}

}  // namespace

Certificate check_item(const BalanceProblem& problem, std::int64_t item, const Pattern& mask,
                       std::span<const double> prices, const io::ReadOptions& options) {
  const Scores& scores = problem.scores.items[item];
  const auto first_row = static_cast<Index>(item * scores.rows());
  prices = prices.subspan(item * scores.cols(), scores.cols());
  const Totals rows = check_rows(scores, mask, first_row, prices, options);
  if (!rows.violation.empty()) return {rows.violation};

  std::vector<Index> loads(scores.cols());
  Offset pairs = 0;
  for (Index i = 0; i < scores.rows(); ++i) {
    const std::span<const Index> chosen = mask.row(first_row + i);
    const std::int64_t width = count_at(problem.width, first_row + i);
    if (std::ssize(chosen) != width) {
      return {fmt::format("row {} keeps {} keys, but its width is {}", i, chosen.size(), width)};
    }
    for (const Index key : chosen) ++loads[key];
    pairs += width;
  }

  Certificate certificate{.objective = static_cast<double>(rows.objective), .gap = rows.gap};
  for (Index key = 0; key < scores.cols(); ++key) {
    const auto [least, most] = load_bounds(problem, item * scores.cols() + key, pairs);
    const Index load = loads[key];
    if (load < least || load > most) {
      return {fmt::format("key {} has load {}, outside {} to {}", key, load, least, most)};
    }
    certificate.gap += prices[key] * static_cast<double>((prices[key] > 0 ? most : least) - load);
    certificate.min_load = key == 0 ? load : std::min(certificate.min_load, load);
    certificate.max_load = std::max(certificate.max_load, load);
  }
  // Scaling before subtracting keeps the spread of scores near the largest double finite.
  const double allowance =
      pairs == 0 ? 0 : kRelativeGap * rows.highest - kRelativeGap * rows.lowest;
  certificate.tolerance = static_cast<double>(pairs) * allowance + rows.rounding;
  return certificate;
}

}  // namespace maskopt::cli
