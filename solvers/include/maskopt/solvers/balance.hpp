// Balanced masks: choose x[i][j] in {0, 1} to maximise Σ score[i][j] x[i][j], so that query i keeps
// exactly width[i] keys and key j serves between min_load[j] and max_load[j] queries.
//
// This is a min-cost b-matching. Newton's method on a smoothed dual estimates a price for each key,
// an exact flow settles the few pairs that those prices leave undecided, and a scan of all pairs
// proves the answer. The work is a few tens of passes over the scores at most, on usual inputs.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/linalg/scores.hpp"
#include "maskopt/solvers/outcome.hpp"

namespace maskopt {

/// One number for all, or one for each query or key. In a batch the list serves every item, or
/// holds the items' lists one after another.
struct Counts {
  std::vector<std::int64_t> values;

  // NOLINTBEGIN(google-explicit-constructor)
  Counts() = default;
  template <std::integral Integer>
  Counts(Integer all) : values{static_cast<std::int64_t>(all)} {}
  template <std::integral Integer>
  Counts(const std::vector<Integer>& each) : values(each.begin(), each.end()) {}
  // NOLINTEND(google-explicit-constructor)
};

/// A split of the queries. Each class spreads its edges evenly over the keys, as all do together.
struct Classes {
  enum class By { nothing, score, position, label };

  /// Equal classes by the mean of a query's `width` best scores, the lowest first.
  static Classes by_score(std::int64_t count) { return {By::score, count}; }
  /// Equal runs of consecutive queries.
  static Classes by_position(std::int64_t count) { return {By::position, count}; }
  /// A label for each query. The classes are the batch's distinct labels, in ascending order.
  static Classes by_label(Counts labels) { return {By::label, 0, std::move(labels)}; }

  By by = By::nothing;
  std::int64_t count = 0;
  Counts labels;
};

enum class Method {
  exact,
  greedy,  ///< The same degrees, sooner, at a small loss of score. The status is `feasible`.
};

struct BalanceOptions {
  /// How many keys a query keeps. Required.
  Counts width;
  /// With neither bound, loads are the floor or ceiling of the mean. With one, the other is open.
  Counts min_load;
  Counts max_load;
  /// If floor and ceiling cannot be met, or bounds are given, the largest load is as small as can
  /// be, and then the score as large.
  bool most_even = false;
  Classes classes;

  /// Subtracts this × |i − j| / keys from each score, with i rescaled by keys / queries.
  double locality = 0;
  /// Forces the allowed keys within this distance of each query. They count towards its width.
  std::optional<std::int64_t> window;
  /// Forces the first keys, wherever they are allowed, and exempts them from the loads.
  std::int64_t global_keys = 0;
  /// Balances tiles of block × block pairs. Every other option and the result then count tiles.
  std::int64_t block = 1;

  /// Row i takes its best keys up to i at prices that earlier rows have set, under a cap of
  /// `max_load`, by default twice the width. The status is `feasible`.
  bool causal = false;
  Method method = Method::exact;
  /// The `key_prices` of an earlier result. They change the time taken, never the optimum.
  /// The greedy and causal methods start from them.
  std::span<const double> warm_start;

  /// 0 means OpenMP's default. The mask does not depend on it, and 1 starts no thread.
  int threads = 0;
  /// In seconds.
  double time_limit = std::numeric_limits<double>::infinity();
  std::stop_token stop;
  ProgressCallback progress;
  /// Gives each exact iteration's row of the trace the bound at its prices, for a pass each.
  bool trace_bounds = false;
};

struct BalanceResult {
  Status status = Status::optimal;
  /// Each row's keys in ascending order, with a batch stacked by rows. This and the figures up to
  /// `max_load` are filled only when the status is optimal or feasible.
  Pattern mask;
  /// One for each key of each class of each item. If the status is optimal, every row's keys, less
  /// those forced, are its best by score − price.
  std::vector<double> key_prices;
  /// The number of classes and each query's class; 0 and empty without classes.
  Index classes = 0;
  std::vector<Index> query_classes;
  /// The mask's total score.
  double objective = std::numeric_limits<double>::quiet_NaN();
  /// No mask with these degrees scores more.
  double bound = std::numeric_limits<double>::quiet_NaN();
  /// The total score of each item of the batch.
  std::vector<double> objectives;
  /// The loads of the idlest and the busiest key, global keys aside.
  Index min_load = 0;
  Index max_load = 0;

  /// Present when the status is infeasible: the proof for the first such item.
  std::optional<Infeasibility> infeasibility;
  /// The rows of the trace: Newton steps, sweeps and exact rounds, over all items.
  std::int64_t iterations = 0;
  double seconds = 0;
  Trace trace;
};

/// Throws std::invalid_argument for malformed input, such as a NaN score or a negative width.
BalanceResult balance(const Scores& scores, const BalanceOptions& options);

/// Solves items of one shape in parallel. Objectives are summed and the worst status stands.
BalanceResult balance(std::span<const Scores> batch, const BalanceOptions& options);

/// The class that `balance` gives each query of the batch. Empty if the call is interrupted.
std::vector<Index> query_classes(std::span<const Scores> batch, const BalanceOptions& options);

/// How many tiles cover that many queries or keys.
inline Index count_tiles(Index size, std::int64_t block) {
  return static_cast<Index>(size == 0 ? 0 : (size - 1) / block + 1);
}

/// The scores that `balance` gives tiles: the mean of a tile's allowed pairs. A tile with none is
/// forbidden, and the last tile of each side may be short. The result owns its numbers.
Scores pool_tiles(const Scores& scores, std::int64_t block, int threads = 0);

}  // namespace maskopt
