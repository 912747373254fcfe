#include "balance/solve.hpp"

#include <stdexcept>

#include "balance/certificate.hpp"
#include "balance/core.hpp"

namespace maskopt::balancing {
namespace {

constexpr int kMostRefinements = 3;

Certified solve_from(const Problem& problem, const Estimate& estimate, int refinements = 0) {
  Core core(problem, estimate);
  while (!core.settled()) {
    if (core.misled() && refinements < kMostRefinements) {
      return solve_from(problem, refine_prices(problem, estimate), refinements + 1);
    }
    if (auto proof = core.rebalance()) return {infeasible(std::move(*proof)), Proof::holds};
  }
  return certify(problem, core.candidates(), core.prices());
}

std::optional<BalanceResult> prove(const Problem& problem, const Proposal& proposal) {
  Candidates candidates(problem, proposal);
  if (candidates.choose_best(proposal.prices, proposal.slack) > 0) return std::nullopt;
  Certified answer = certify(problem, candidates, proposal.prices);
  if (answer.proof != Proof::holds) return std::nullopt;
  return std::move(answer.result);
}

}  // namespace

BalanceResult solve(Problem& problem) {
  if (const auto proposal = solve_merged(problem)) {
    if (auto result = prove(problem, *proposal)) return std::move(*result);
  }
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
