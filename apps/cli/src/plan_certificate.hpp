// An independent check that a transport plan is optimal over all pairs, in plain float64 loops.
//
// With r = cost − f − g, the plan's objective less the dual bound is a sum of terms that are each
// at least 0, once the marginals hold:
//
//   exact       x r, plus each row's mass times its most negative r
//   entropy E   x r + E x (log x − 1) + E exp(−r / E)
//   quadratic E x r + E x² / 2 + max(0, −r)² / 2E
#pragma once

#include "transport_problem.hpp"

namespace maskopt::cli {

/// What a result file claims, for the whole batch.
struct PlanClaim {
  io::SparseMatrix plan;
  io::Shared<double> mass;
  io::Shared<double> f;
  io::Shared<double> g;
};

struct PlanCertificate {
  /// The first way in which the plan breaks the constraints. If set, the rest means nothing.
  std::string violation;
  double objective = 0;
  double transport_cost = 0;
  double residual = 0;
  double gap = 0;
  /// The largest gap that counts as optimal.
  double tolerance = 0;
};

/// Checks one item of a claim whose sizes fit the problem. Throws std::invalid_argument for costs
/// or masses that the solver would refuse.
PlanCertificate check_plan(const TransportProblem& problem, std::int64_t item,
                           const PlanClaim& claim, const io::ReadOptions& options);

}  // namespace maskopt::cli
