#include <algorithm>
#include <stdexcept>
#include <string>

#include "balance/solve.hpp"

namespace maskopt {
namespace {

/// An item's result, or what is wrong with its input.
struct Outcome {
  BalanceResult result;
  std::string error;
};

Outcome solve_item(std::span<const Scores> batch, Index item, const BalanceOptions& options,
                   const linalg::Team& team, Monitor& monitor) {
  Outcome outcome;
  Log log(monitor, item);
  try {
    balancing::Problem problem(batch[item], options, item, static_cast<Index>(batch.size()), team,
                               log);
    outcome.result = balancing::solve(problem);
  } catch (const Interrupted& interruption) {
    outcome.result.status = interruption.status;
  } catch (const std::invalid_argument& error) {
    outcome.error = (batch.size() > 1 ? "item " + std::to_string(item) + ": " : "") + error.what();
  }
  if (outcome.result.infeasibility) outcome.result.infeasibility->item = item;
  outcome.result.trace.rows = std::move(log.rows());
  return outcome;
}

/// Stacks the masks and prices of optimal items, and sums their figures.
void stack(std::vector<Outcome>& outcomes, BalanceResult& all) {
  all.objective = all.bound = 0;
  Offset edges = 0;
  for (const Outcome& outcome : outcomes) edges += outcome.result.mask.edges();
  for (Outcome& outcome : outcomes) {
    BalanceResult& one = outcome.result;
    const bool first = all.objectives.empty();
    all.objectives.push_back(one.objective);
    all.objective += one.objective;
    all.bound += one.bound;
    all.min_load = first ? one.min_load : std::min(all.min_load, one.min_load);
    all.max_load = std::max(all.max_load, one.max_load);
    all.key_prices.insert(all.key_prices.end(), one.key_prices.begin(), one.key_prices.end());
    Pattern mask = std::move(one.mask);
    if (first) {
      all.mask = std::move(mask);
      all.mask.columns.reserve(edges);
      continue;
    }
    for (Index i = 1; i <= mask.rows; ++i) {
      all.mask.row_start.push_back(all.mask.edges() + mask.row_start[i]);
    }
    all.mask.columns.insert(all.mask.columns.end(), mask.columns.begin(), mask.columns.end());
    all.mask.rows += mask.rows;
  }
}

void check_batch(std::span<const Scores> batch) {
  for (const Scores& item : batch) {
    if (item.rows() != batch[0].rows() || item.cols() != batch[0].cols()) {
      throw std::invalid_argument("item " + std::to_string(&item - batch.data()) +
                                  " of the batch differs in shape from item 0");
    }
  }
  constexpr Offset kMostRows = std::numeric_limits<Index>::max();
  if (!batch.empty() && std::ssize(batch) * std::max(batch[0].rows(), 1) > kMostRows) {
    throw std::invalid_argument("a batch may have " + std::to_string(kMostRows) + " rows in all");
  }
}

}  // namespace

BalanceResult balance(std::span<const Scores> batch, const BalanceOptions& options) {
  check_batch(batch);
  Monitor monitor(options, batch.size());
  std::vector<Outcome> outcomes(batch.size());
  BalanceResult all;
  all.trace.columns = balancing::Iteration::columns();
  try {
    const Offset pairs = batch.empty() ? 0 : Offset{batch[0].rows()} * batch[0].cols();
    monitor.for_each_item(pairs, [&](Index item, const linalg::Team& team) {
      outcomes[item] = solve_item(batch, item, options, team, monitor);
    });
  } catch (const Interrupted& interruption) {
    all.status = interruption.status;
  }

  for (auto& [result, error] : outcomes) {
    if (!error.empty()) throw std::invalid_argument(error);
    all.status = std::max(all.status, result.status);
    if (!all.infeasibility) all.infeasibility = std::move(result.infeasibility);
    std::ranges::move(result.trace.rows, std::back_inserter(all.trace.rows));
  }
  all.iterations = std::ssize(all.trace.rows);
  if (all.status == Status::optimal) stack(outcomes, all);
  all.seconds = monitor.seconds();
  return all;
}

BalanceResult balance(const Scores& scores, const BalanceOptions& options) {
  return balance(std::span(&scores, 1), options);
}

}  // namespace maskopt
