#include <algorithm>
#include <sstream>

#include "batch.hpp"
#include "maskopt/graph/memory.hpp"
#include "transport/density.hpp"
#include "transport/exact.hpp"
#include "transport/feasibility.hpp"
#include "transport/multiscale.hpp"
#include "transport/regularised.hpp"
#include "transport/stack.hpp"

namespace maskopt {
namespace {

using namespace transporting;

// The least that a solve takes for each row and column, and that a result does.
constexpr double kBytesPerNode = 100;
constexpr double kResultBytesPerNode = 16;
constexpr double kResultBytesPerEdge = sizeof(double) + sizeof(Index);

/// Refuses entropic plans that could not be listed, before any time is spent on them.
void require_room(const Problem& problem, const RowCosts& costs, Index items) {
  // Pairs within so many temperatures of their row's best are nearly always listed.
  constexpr double kListed = 20;
  // Smaller plans are not worth a look at the rows.
  constexpr double kWorthEstimating = 1 << 24;
  const double entropy = problem.options.entropy;
  if (entropy == 0 || static_cast<double>(costs.allowed) * items < kWorthEstimating) return;
  require_memory(kResultBytesPerEdge * items * costs.pairs_within(kListed * entropy),
                 "without a cap on its density, the entropic plan");
}

/// What threads could share of an item. Waking them for less only risks waiting for a busy core.
Offset shared_work(const Costs& costs, const TransportOptions& options, Offset pairs) {
  // The exact methods for small and sparse problems run on one thread.
  constexpr Offset kPairsPerExactShare = 16;
  const auto* scores = std::get_if<Scores>(&costs);
  if (const auto* sparse =
          scores != nullptr ? std::get_if<Scores::Sparse>(&scores->storage()) : nullptr) {
    pairs = std::ssize(sparse->pattern.columns);
  }
  if (options.regulariser() > 0) return pairs;
  const bool on_line = scores == nullptr && std::get<Points>(costs).sources.cols == 1;
  return on_line ? 0 : pairs / kPairsPerExactShare;
}

/// With no mass the plan is empty, and any feasible potentials prove it.
TransportResult empty_plan(const Problem& problem, const RowCosts& costs) {
  TransportResult result;
  result.plan = {problem.rows, problem.cols, std::vector<Offset>(problem.rows + 1), {}};
  const bool exact = problem.options.regulariser() == 0;
  result.f.assign(problem.rows, exact ? 0 : -kInfinity);
  result.g.assign(problem.cols, exact ? 0 : -kInfinity);
  if (exact) {
    const Duals zeros{VectorXd::Zero(problem.rows), VectorXd::Zero(problem.cols)};
    const Edges least = costs.price(zeros, {0, 1, true}, problem.team);
    least.for_each([&](Index i, Index /*j*/, Offset e) { result.f[i] = least.cost[e]; });
  }
  result.objective = result.transport_cost = result.bound = result.marginal_residual = 0;
  return result;
}

TransportResult solve(Problem& problem, const Room& room, Index items_left) {
  const TransportOptions& options = problem.options;
  const bool exact = options.regulariser() == 0;
  if (exact && problem.total > 0 && suits_tree(problem)) {
    return certify(problem, solve_on_tree(problem));
  }
  const RowCosts costs(problem.costs, !exact, problem.team);
  if (problem.total == 0) return empty_plan(problem, costs);
  watch_feasibility(problem, costs);
  if (exact) return certify(problem, solve_on_rows(problem, costs));
  if (options.density == 1 && room.mass.empty()) require_room(problem, costs, items_left);
  problem.require_feasible();
  if (options.density < 1) return solve_capped(problem, costs);
  return solve_regularised(problem, costs, problem.warm_start, room);
}

}  // namespace

TransportResult transport(std::span<const Costs> batch, const TransportOptions& options) {
  check_options(options);
  const Offset pairs = check_batch(batch, shape_of);
  Monitor monitor(options, batch.size());
  if (!batch.empty()) {
    const auto [rows, cols] = shape_of(batch[0]);
    require_memory((kBytesPerNode + kResultBytesPerNode * monitor.items()) * (Offset{rows} + cols),
                   "a problem of this shape");
  }
  TransportResult all;
  all.trace.columns = Iteration::columns();
  const Offset work = batch.empty() ? 0 : shared_work(batch[0], options, pairs);
  Stack stack(batch, options, pairs, all);
  auto results = solve_items(monitor, work, all, [&](Index item, const Team& team, Log& log) {
    Problem problem(batch[item], options, item, monitor.items(), team, log);
    try {
      return solve(problem, stack.room_for(item), monitor.items() - item);
    } catch (Shortfall& proof) {
      return TransportResult{.status = Status::infeasible, .infeasibility = std::move(proof)};
    }
  });
  all.iterations = std::ranges::count(all.trace.rows, "newton", &Trace::Row::stage);
  if (all.status <= Status::feasible) stack.join(results);
  all.seconds = monitor.seconds();
  return all;
}

TransportResult transport(const Costs& costs, const TransportOptions& options) {
  return transport(std::span(&costs, 1), options);
}

std::vector<double> grid_cells(Index height, Index width) {
  std::vector<double> cells;
  require_memory(2.0 * sizeof(double) * height * width, "the list of the grid's cells");
  cells.reserve(2 * static_cast<std::size_t>(height) * width);
  for (Index row = 0; row < height; ++row) {
    for (Index column = 0; column < width; ++column) {
      cells.insert(cells.end(), {static_cast<double>(row), static_cast<double>(column)});
    }
  }
  return cells;
}

std::string to_string(const Shortfall& proof) {
  std::ostringstream text;
  text.precision(12);
  text << list_members("source", proof.sources) << " must send a mass of " << proof.need;
  if (proof.targets.empty()) return text.str() + ", but may reach no target with mass";
  text << ", but may reach only " << list_members("target", proof.targets) << ", with room for "
       << proof.room;
  return text.str();
}

}  // namespace maskopt
