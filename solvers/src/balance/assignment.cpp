#include "balance/assignment.hpp"

#include <algorithm>

#include "balance/estimate.hpp"
#include "transport/exact.hpp"
#include "transport/feasibility.hpp"

namespace maskopt::balancing {
namespace {

// Beyond this ratio of the sides, Newton steps on the short side's few prices are quicker.
constexpr Offset kMostOblong = 8;

bool suits_transport(const Problem& problem) {
  const auto& [width, min_load, max_load] = problem.degrees;
  const auto [fewer, more] = std::minmax({problem.rows(), problem.keys()});
  // Transport makes more passes, which are dear where each computes its rows anew.
  return problem.unedited != nullptr && !problem.source->computed() &&
         more <= kMostOblong * fewer && min_load == max_load &&
         (std::ranges::max(width) == 1 || std::ranges::max(max_load) == 1);
}

std::optional<transporting::Vertex> best_plan(const Problem& problem) {
  const Degrees<std::int64_t>& degrees = problem.degrees;
  const std::vector<double> source(degrees.width.begin(), degrees.width.end());
  const std::vector<double> target(degrees.max_load.begin(), degrees.max_load.end());
  std::vector<double> potentials(problem.warm_start.size());
  as_array(potentials) = -as_array(problem.warm_start);
  const TransportOptions options{.source = source, .target = target, .warm_start = potentials};
  const Costs scores = *problem.unedited;
  Log log = problem.log.aside();
  transporting::Problem flow(scores, options, 0, 1, problem.team, log);
  const transporting::RowCosts costs(problem.source, *problem.unedited, problem.team);
  watch_feasibility(flow, costs);
  try {
    return solve_on_rows(flow, costs);
  } catch (const Shortfall&) {
    return std::nullopt;
  } catch (const std::invalid_argument&) {
    // The scores are too large to add up, which the usual method says in its own terms.
    return std::nullopt;
  }
}

}  // namespace

std::optional<Proposal> solve_as_transport(const Problem& problem) {
  if (!suits_transport(problem)) return std::nullopt;
  std::optional<transporting::Vertex> vertex = best_plan(problem);
  if (!vertex || !meets_degrees(problem, vertex->plan.pattern)) return std::nullopt;
  Proposal proposal{std::move(vertex->plan.pattern), std::move(vertex->plan.cost),
                    std::vector<double>(problem.keys())};
  as_array(proposal.scores) *= -1;
  as_array(proposal.prices) = -vertex->duals.g;
  allow_for_rounding(proposal);
  Iteration{.edges = static_cast<double>(problem.total_width)}.write(problem.log, "transport", 0.9);
  return proposal;
}

}  // namespace maskopt::balancing
