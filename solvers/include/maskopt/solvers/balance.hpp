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

struct BalanceOptions {
  /// How many keys a query keeps. Required.
  Counts width;
  /// With neither bound, loads are the floor or ceiling of the mean. With one, the other is open.
  Counts min_load;
  Counts max_load;
  /// The `key_prices` of an earlier result. They change the time taken, never the optimum.
  std::span<const double> warm_start;

  /// 0 means OpenMP's default. The mask does not depend on it, and 1 starts no thread.
  int threads = 0;
  /// In seconds.
  double time_limit = std::numeric_limits<double>::infinity();
  std::stop_token stop;
  ProgressCallback progress;
};

struct BalanceResult {
  Status status = Status::optimal;
  /// Each row's keys in ascending order, with a batch stacked by rows. This and the figures up to
  /// `max_load` are filled only when the status is optimal.
  Pattern mask;
  /// One for each key of each item. Every row's keys are its best by score − price.
  std::vector<double> key_prices;
  /// The mask's total score.
  double objective = std::numeric_limits<double>::quiet_NaN();
  /// No mask with these degrees scores more.
  double bound = std::numeric_limits<double>::quiet_NaN();
  /// The total score of each item of the batch.
  std::vector<double> objectives;
  /// The loads of the idlest and the busiest key.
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

}  // namespace maskopt
