#include "balance/solve.hpp"

#include <stdexcept>

#include "balance/assignment.hpp"
#include "balance/certificate.hpp"
#include "balance/core.hpp"
#include "balance/merged.hpp"
#include "balance/transposed.hpp"

namespace maskopt::balancing {
namespace {

Certified solve_from(const Problem& problem, Estimate estimate) {
  Core core(problem, std::move(estimate));
  while (!core.settled()) {
    if (auto proof = core.rebalance()) return {infeasible(std::move(*proof)), Proof::holds};
  }
  return certify(problem, core.candidates(), core.prices());
}

std::optional<BalanceResult> prove(const Problem& problem, Proposal proposal) {
  // With every load fixed only differences of prices matter.
  if (problem.degrees.min_load == problem.degrees.max_load) {
    as_array(proposal.prices) -= median(proposal.prices);
  }
  if (!(as_array(proposal.prices).abs() < kLargestPrice).all()) return std::nullopt;
  Candidates candidates(problem, proposal);
  if (candidates.choose_best(proposal.prices, proposal.slack) > 0) return std::nullopt;
  Certified answer = certify(problem, candidates, proposal.prices);
  if (answer.proof != Proof::holds) return std::nullopt;
  return std::move(answer.result);
}

/// Repeated tokens, assignments and wide problems are solved sooner in another form.
std::optional<BalanceResult> solve_recast(const Problem& problem) {
  if (problem.total_width == 0) return std::nullopt;
  for (const auto recast : {solve_merged, solve_as_transport, solve_transposed}) {
    std::optional<Proposal> proposal = recast(problem);
    if (!proposal) continue;
    if (auto result = prove(problem, std::move(*proposal))) return result;
  }
  return std::nullopt;
}

}  // namespace

BalanceResult solve(Problem& problem) {
  if (auto result = solve_recast(problem)) return std::move(*result);
  Certified answer = solve_from(problem, estimate_prices(problem));
  if (answer.proof == Proof::holds) return std::move(answer.result);

  // Prices far larger than the chosen scores are too coarse to prove anything. They come from a
  // warm start on another scale, or from outliers that the estimate took for the scale.
  if (!problem.warm_start.empty()) {
    problem.warm_start = {};
    return solve(problem);
  }
  // From zero, the core raises prices no further than the scores demand.
  answer = solve_from(problem, zero_prices(problem, answer.scale));
  if (answer.proof == Proof::fails) throw std::logic_error("the mask failed its own certificate");
  return std::move(answer.result);
}

}  // namespace maskopt::balancing
