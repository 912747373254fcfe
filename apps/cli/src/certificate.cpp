#include "certificate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "candidates.hpp"
#include "load_bounds.hpp"
#include "verdict.hpp"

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
  std::vector<std::pair<Index, Index>> forced;  ///< The class and key of each such pair.
  long double objective = 0;
  double gap = 0;
  double rounding = 0;
  double lowest = kInfinity;
  double highest = -kInfinity;

  void add(const Totals& later) {
    if (violation.empty()) violation = later.violation;
    forced.insert(forced.end(), later.forced.begin(), later.forced.end());
    objective += later.objective;
    gap += later.gap;
    rounding += later.rounding;
    lowest = std::min(lowest, later.lowest);
    highest = std::max(highest, later.highest);
  }
};

/// One item of a claim.
struct Item {
  const Scores& scores;
  const BalanceOptions& options;
  const Claim& claim;
  Index first_row;
  std::span<const double> prices;
  const ClassLoads& loads;
  const LoadBounds& bounds;
};

/// One thread's workspace.
class RowChecker {
 public:
  RowChecker(const Item& item, std::span<const double> packed_keys)
      : item_(item),
        reader_(item.scores, packed_keys),
        place_(item.scores.cols()),
        is_chosen_(item.scores.cols()) {}

  void check(Index i, Totals& totals) {
    const auto& classes = item_.claim.query_classes;
    const Index own_class = classes.empty() ? 0 : classes[item_.first_row + i];
    prices_ = item_.prices.subspan(Offset{own_class} * item_.scores.cols(), item_.scores.cols());
    const std::span<const Index> chosen = item_.claim.mask.row(item_.first_row + i);
    const std::span<const Candidate> candidates = read_candidates(i);
    const auto complain = [&](const std::string& violation) {
      if (totals.violation.empty()) totals.violation = violation;
    };
    inside_.clear();
    for (const Index key : chosen) {
      const auto [row, at] = place_[key];
      if (row != i || candidates[at].score == -kInfinity) {
        return complain(fmt::format("row {} keeps key {}, which is forbidden", i, key));
      }
      const double score = candidates[at].score;
      if (is_forced(i, key)) {
        totals.forced.emplace_back(own_class, key);
      } else {
        inside_.emplace_back(score, prices_[key]);
      }
      totals.objective += score;
      totals.rounding += kRounding * (reader_.magnitude(i, candidates[at]) + penalty(i, key));
      totals.lowest = std::min(totals.lowest, score);
      totals.highest = std::max(totals.highest, score);
    }
    for (const Index key : chosen) is_chosen_[key] = 1;
    complain(check_width(i, std::ssize(chosen), candidates));
    if (!inside_.empty()) totals.gap += gain_from_swaps(candidates);
    for (const Index key : chosen) is_chosen_[key] = 0;
  }

 private:
  struct Place {
    Index row = -1;
    Index position = 0;
  };

  /// |i − j| with i rescaled, times the number of rows.
  [[nodiscard]] Offset scaled_distance(Index i, Index key) const {
    return std::abs(Offset{i} * item_.scores.cols() - Offset{key} * item_.scores.rows());
  }

  [[nodiscard]] double penalty(Index i, Index key) const {
    return item_.options.locality * static_cast<double>(scaled_distance(i, key)) /
           item_.scores.rows() / item_.scores.cols();
  }

  [[nodiscard]] bool is_forced(Index i, Index key) const {
    const Offset window = std::min<Offset>(item_.options.window.value_or(-1), item_.scores.cols());
    return key < item_.options.global_keys ||
           scaled_distance(i, key) <= window * item_.scores.rows();
  }

  std::span<const Candidate> read_candidates(Index i) {
    std::span<const Candidate> candidates = reader_.row(i);
    if (item_.options.causal || item_.options.locality > 0) {
      edited_.clear();
      for (const auto [key, score] : candidates) {
        if (!item_.options.causal || key <= i) edited_.push_back({key, score - penalty(i, key)});
      }
      candidates = edited_;
    }
    index_candidates(i, candidates);
    return candidates;
  }

  /// A causal row may be short if it leaves out only keys that end up full.
  [[nodiscard]] std::string check_width(Index i, Offset kept,
                                        std::span<const Candidate> candidates) const {
    const BalanceOptions& options = item_.options;
    const Offset width = count_at(options.width, item_.first_row + i);
    bool could_keep_more = !options.causal;
    if (options.window || options.global_keys > 0 || kept < width) {
      for (const auto [key, score] : candidates) {
        if (score == -kInfinity || is_chosen_[key] != 0) continue;
        if (is_forced(i, key)) return fmt::format("row {} lacks key {}, which is forced", i, key);
        could_keep_more = could_keep_more || item_.loads(0, key) < item_.bounds.most_at(key);
      }
    }
    if (kept == width || (kept < width && !could_keep_more)) return {};
    return fmt::format("row {} keeps {} keys, but its width is {}", i, kept, width);
  }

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
  double gain_from_swaps(std::span<const Candidate> candidates) {
    if (std::any_of(inside_.begin(), inside_.end(), [](auto r) { return std::isinf(r.high); })) {
      return kInfinity;
    }
    const Reduced worst = *std::min_element(inside_.begin(), inside_.end());
    outside_.clear();
    for (const auto [key, score] : candidates) {
      if (score - prices_[key] < worst.high || is_chosen_[key] != 0) continue;
      if (const Reduced reduced(score, prices_[key]); worst < reduced) outside_.push_back(reduced);
    }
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

  const Item& item_;
  CandidateReader reader_;
  std::vector<Candidate> edited_;
  std::span<const double> prices_;  ///< Of the present row's class.
  std::vector<Place> place_;        ///< Where each key was last seen among a row's candidates.
  std::vector<std::uint8_t> is_chosen_;
  std::vector<Reduced> inside_;
  std::vector<Reduced> outside_;
};

Totals check_rows(const Item& item) {
  const RowParts cut(item.scores.rows());
  std::vector<Totals> parts(cut.count());
  const std::vector<double> packed_keys = pack_keys(item.scores);
  cut.run(item.options.threads, [&](int part, Index begin, Index end) {
    RowChecker checker(item, packed_keys);
    for (Index i = begin; i < end; ++i) {
      if (item.options.stop.stop_requested()) throw io::Cancelled();
      checker.check(i, parts[part]);
    }
  });
  Totals totals;
  for (const Totals& part : parts) totals.add(part);
  return totals;
}

}  // namespace

Certificate check_item(const BalanceProblem& problem, std::int64_t item, const Claim& claim) {
  const auto first_row = static_cast<Index>(item * problem.rows);
  const auto loads_of = [&](const Pattern& mask) {
    return count_loads(mask, first_row, problem.rows, claim.query_classes, claim.classes);
  };
  const ClassLoads loads = loads_of(claim.mask);
  LoadBounds bounds(problem, item, loads);
  if (claim.most_even) bounds.loosen_to(loads_of(*claim.most_even));
  const auto prices =
      std::span<const double>(claim.prices).subspan(item * loads.size(), loads.size());
  const Totals rows = check_rows(
      {problem.scores.items[item], problem.options, claim, first_row, prices, loads, bounds});
  if (!rows.violation.empty()) return {rows.violation};
  if (std::string violation = bounds.find_violation(loads); !violation.empty()) return {violation};

  ClassLoads forced = ClassLoads::Zero(loads.rows(), loads.cols());
  for (const auto& [own_class, key] : rows.forced) ++forced(own_class, key);
  Certificate certificate{.objective = static_cast<double>(rows.objective),
                          .gap = rows.gap + bounds.gap(loads, forced, prices)};
  if (bounds.first_key() < problem.cols) {
    const auto sharing = loads.rightCols(problem.cols - bounds.first_key()).colwise().sum().eval();
    certificate.min_load = static_cast<Index>(sharing.minCoeff());
    certificate.max_load = static_cast<Index>(sharing.maxCoeff());
  }
  const Offset pairs = loads.sum();
  // Scaling before subtracting keeps the spread of scores near the largest double finite.
  const double allowance =
      pairs == 0 ? 0 : kRelativeGap * rows.highest - kRelativeGap * rows.lowest;
  certificate.tolerance = static_cast<double>(pairs) * allowance + rows.rounding;
  return certificate;
}

}  // namespace maskopt::cli
