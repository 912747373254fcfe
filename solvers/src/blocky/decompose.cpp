#include "maskopt/solvers/decompose.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "blocky/schedules.hpp"
#include "blocky/terms.hpp"
#include "monitor.hpp"

namespace maskopt {
namespace blocky {
namespace {

constexpr int kMostTerms = 1024;
// A rectangle that mends no more entries than this takes more room than they do.
constexpr double kDefaultPenalty = 2;
// Halving cannot finish rows of more runs than this within any usual number of terms.
constexpr Offset kMostRunsToHalve = 16;
// Where halving is exact, a core of more entries than this is not searched.
constexpr Offset kSearchedEntries = 25'000;
// Greedy attempts together cover about this many entries of the core, in a twentieth of a second.
constexpr Offset kAttemptedEntries = 50'000;
constexpr Offset kMostAttempts = 16;

void check(const DecomposeOptions& options) {
  if (options.max_terms < 0 || options.max_terms > kMostTerms) {
    throw std::invalid_argument("max_terms must be from 0 to " + std::to_string(kMostTerms));
  }
  const double penalty = options.rectangle_penalty.value_or(0);
  if (!std::isfinite(penalty) || penalty < 0) {
    throw std::invalid_argument("rectangle_penalty must be a finite number, 0 or more");
  }
}

/// Lower is better.
auto rank(const Fit& fit, const DecomposeOptions& options) {
  const Offset size = stored_numbers(fit.terms);
  const double objective = options.rectangle_penalty ? fit.objective(*options.rectangle_penalty)
                                                     : static_cast<double>(size);
  return std::tuple(objective, fit.terms.count(), size);
}

void keep_better(std::optional<Fit>& best, std::optional<Fit> fit,
                 const DecomposeOptions& options) {
  if (fit && (!best || rank(*fit, options) < rank(*best, options))) best = std::move(fit);
}

/// The best of halving and of the greedy search.
std::optional<Fit> search(const Forms& mask, const DecomposeOptions& options, const Team& team) {
  std::optional<Fit> best;
  const auto consider = [&](std::optional<Fit> fit) { keep_better(best, std::move(fit), options); };
  for (const Runs* order : mask.interval_orders()) {
    if (mask.twins && order->count() > kMostRunsToHalve * order->spans.rows) continue;
    consider(
        halving_terms(*order, {options.max_terms, options.rectangle_penalty.value_or(0)}, team));
  }
  const bool exact = best && best->errors.back() == 0;
  if (mask.twins && !(exact && mask.twins->core.edges() > kSearchedEntries)) {
    const TermLimits limits{options.max_terms, options.rectangle_penalty.value_or(kDefaultPenalty)};
    const Offset affordable = kAttemptedEntries / (mask.twins->core.edges() + 1);
    const bool thorough = limits.penalty == 0;
    std::vector<Fit> fits(thorough ? std::clamp<Offset>(affordable, 2, kMostAttempts) : 1);
    team.run(static_cast<int>(fits.size()), [&](int attempt) {
      fits[attempt] = greedy_terms(*mask.twins, limits, attempt, team);
    });
    for (Fit& fit : fits) consider(std::move(fit));
  }
  return best;
}

Fit find_terms(const Forms& mask, const DecomposeOptions& options, const Team& team) {
  std::optional<Fit> best = search(mask, options, team);
  // A search that minds the penalty stops early, and can lose to one that does not.
  if (options.rectangle_penalty > 0) {
    keep_better(best, search(mask, {options.max_terms, 0}, team), options);
  }
  if (best) return std::move(*best);
  throw std::invalid_argument("the residual would have more than " + std::to_string(kMostEntries) +
                              " entries: raise max_terms or lower rectangle_penalty");
}

/// A row of the trace, for the first `count` terms.
std::vector<double> trace_row(const BlockTerms& terms, Index count, Offset error, Offset row_reads,
                              Offset leftovers, Offset bytes) {
  const std::array<Offset, 6> row{count, terms.term_start[count], error, row_reads, leftovers,
                                  bytes};
  return {row.begin(), row.end()};
}

void record_terms(const Fit& fit, Log& log) {
  for (Index count = 0; count <= fit.terms.count(); ++count) {
    const TermCost cost = cost_of(fit.terms, count);
    log.record("terms", 0.5,
               trace_row(fit.terms, count, fit.errors[count], cost.row_reads + fit.leftovers[count],
                         fit.leftovers[count], cost.bytes));
  }
}

void record_schedule(const BlockPlan& plan, Log& log) {
  const BlockTerms& terms = plan.terms();
  log.record(
      "schedule", 1,
      trace_row(terms, terms.count(), 0, plan.row_reads(), terms.residual_entries(), plan.bytes()));
}

/// `work` is about the number of entries.
template <class Mask>
DecomposeResult solve(const Mask& given, Offset work, const DecomposeOptions& options) {
  check(options);
  Monitor monitor(options, 1);
  Log log(monitor, 0);
  DecomposeResult result;
  try {
    monitor.for_each_item(work, [&](Index /*item*/, const Team& team) {
      const Forms mask(to_runs(given, team), team);
      result.entries = mask.given.entries();
      Fit fit = find_terms(mask, options, team);
      record_terms(fit, log);
      Compiled compiled = compile(mask, team);
      result.plan = {std::move(fit.terms), std::move(compiled.schedule), compiled.method};
      record_schedule(result.plan, log);
    });
  } catch (const Interrupted& interrupted) {
    result.status = interrupted.status;
  }
  result.trace = {{"terms", "rectangles", "error", "row_reads", "residual_entries", "bytes"},
                  std::move(log.rows())};
  result.seconds = monitor.seconds();
  return result;
}

}  // namespace
}  // namespace blocky

DecomposeResult decompose(const PatternView& mask, const DecomposeOptions& options) {
  return blocky::solve(mask, std::ssize(mask.columns), options);
}

DecomposeResult decompose(const Intervals& mask, const DecomposeOptions& options) {
  return blocky::solve(mask, Offset{mask.rows} * mask.cols, options);
}

}  // namespace maskopt
