#include "balance/solve.hpp"

#include <stdexcept>

#include "balance/certificate.hpp"
#include "balance/core.hpp"

namespace maskopt::balancing {
namespace {

BalanceResult infeasible(Infeasibility proof) {
  BalanceResult result;
  result.status = Status::infeasible;
  result.infeasibility = std::move(proof);
  return result;
}

}  // namespace

BalanceResult solve(Problem& problem) {
  if (auto proof = count_against_degrees(problem)) return infeasible(*proof);

  std::optional<Core> core(std::in_place, problem, estimate_prices(problem));
  for (int restarts = 0; !core->settled();) {
    if (core->misled() && restarts++ < 3) {
      core.emplace(problem, refine_prices(problem, core->estimate()));
    } else if (auto proof = core->rebalance()) {
      return infeasible(*proof);
    }
  }
  if (auto result = certify(problem, core->candidates(), core->prices())) return std::move(*result);

  // Prices from scores of another scale can be too coarse to prove anything here.
  if (problem.warm_start.empty()) throw std::logic_error("the mask failed its own certificate");
  problem.warm_start = {};
  return solve(problem);
}

}  // namespace maskopt::balancing
