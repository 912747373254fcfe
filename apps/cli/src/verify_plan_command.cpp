#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "plan_certificate.hpp"
#include "verdict.hpp"

namespace maskopt::cli {
namespace {

constexpr double kOptimalResidual = 1.01e-9;

PlanClaim read_claim(const std::string& path, const io::ReadOptions& options) {
  const std::optional<io::Array> f = io::read_result_member(path, "f", options);
  const std::optional<io::Array> g = io::read_result_member(path, "g", options);
  if (!f || !g) {
    throw std::invalid_argument(path + ": has no potentials f and g; write the plan as .npz");
  }
  PlanClaim claim{io::read_edges(path, options)};
  claim.mass = io::as_doubles(claim.plan.values);
  claim.f = io::as_doubles(f->elements);
  claim.g = io::as_doubles(g->elements);
  return claim;
}

std::string find_misfit(const PlanClaim& claim, const TransportProblem& problem) {
  const ScoreBatch& batch = problem.batch;
  if (claim.plan.rows != batch.size() * batch.rows || claim.plan.cols != batch.cols) {
    return fmt::format("the plan is {} x {}, but the costs are {}", claim.plan.rows,
                       claim.plan.cols, io::describe(batch.shape({batch.rows, batch.cols})));
  }
  if (std::ssize(claim.f) != claim.plan.rows || std::ssize(claim.g) != batch.size() * batch.cols) {
    return fmt::format("{} and {} potentials do not fit the plan", claim.f.size(), claim.g.size());
  }
  const bool exact = problem.options.regulariser() == 0;
  const auto usable = [&](double x) { return std::isfinite(x) || (!exact && x < 0); };
  const bool all = std::ranges::all_of(claim.f, usable) && std::ranges::all_of(claim.g, usable);
  return all ? "" : "a potential is not finite";
}

/// Why a plan that meets its constraints is not optimal, if it is not.
std::string find_doubt(const PlanCertificate& one) {
  if (one.residual > kOptimalResidual) {
    return fmt::format("the marginals hold only to {:.3g}", one.residual);
  }
  if (one.gap <= one.tolerance) return {};
  return fmt::format("the gap of {:.3g} exceeds the tolerance of {:.3g}", one.gap, one.tolerance);
}

Report judge(const TransportProblem& problem, const PlanClaim& claim,
             const io::ReadOptions& options) {
  if (const std::string misfit = find_misfit(claim, problem); !misfit.empty()) {
    return invalid(misfit);
  }
  const ScoreBatch& batch = problem.batch;
  const TransportOptions& terms = problem.options;
  // A capped plan claims only its marginals and its size.
  const bool capped = terms.density < 1 && terms.regulariser() > 0;
  const double most_edges = std::max(terms.density * (1.0 * batch.rows * batch.cols),
                                     std::max(0.0, batch.rows + batch.cols - 1.0));
  PlanCertificate total;
  std::string doubt;
  for (std::int64_t item = 0; item < batch.size(); ++item) {
    const std::string where = batch.axes.empty() ? "" : fmt::format("item {}: ", item);
    const auto starts = claim.plan.row_start.subspan(item * batch.rows, batch.rows + 1);
    if (capped && static_cast<double>(starts.back() - starts.front()) > most_edges) {
      return invalid(where + "the plan has more edges than its density allows");
    }
    const PlanCertificate one =
        io::about(batch.name_of(item), [&] { return check_plan(problem, item, claim, options); });
    if (!one.violation.empty()) return invalid(where + one.violation);
    if (doubt.empty() && !find_doubt(one).empty()) doubt = where + find_doubt(one);
    total.objective += one.objective;
    total.transport_cost += one.transport_cost;
    total.gap += one.gap;
    total.tolerance += one.tolerance;
    total.residual = std::max(total.residual, one.residual);
  }
  Report report{{"status", doubt.empty() ? "optimal" : "feasible"},
                {"objective", total.objective},
                {"transport_cost", total.transport_cost},
                {"bound", total.objective - total.gap},
                {"gap", total.gap},
                {"tolerance", total.tolerance},
                {"marginal_residual", total.residual}};
  const bool as_asked = terms.regulariser() > 0 && total.gap <= total.tolerance;
  if (!doubt.empty() && !capped && !as_asked) report["reason"] = doubt;
  return report;
}

}  // namespace

Exit run(const VerifyPlanCommand& command, const CommonFlags& common) {
  const TransportProblem problem = read_problem(command.problem, common.read);
  const PlanClaim claim = read_claim(command.result, common.read);
  return announce_verdict(command.result, common,
                          [&] { return judge(problem, claim, common.read); });
}

}  // namespace maskopt::cli
