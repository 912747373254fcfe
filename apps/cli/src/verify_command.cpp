#include <fmt/core.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "certificate.hpp"
#include "commands.hpp"

namespace maskopt::cli {
namespace {

/// What a result file claims.
struct Claim {
  Pattern mask;
  std::optional<io::Shared<double>> prices;
};

Claim read_claim(const std::string& path, const ScoreBatch& batch, io::ReadOptions options) {
  // The flags for tables describe the inputs; a result has a header of words.
  options.header = false;
  const std::optional<io::Array> prices = io::read_result_member(path, "key_prices", options);
  const auto rows = static_cast<Index>(batch.size() * batch.rows);
  Claim claim{io::to_pattern(io::read_mask(path, rows, batch.cols, options))};
  if (prices) claim.prices = io::as_doubles(prices->elements);
  return claim;
}

std::string find_misfit(const Claim& claim, const ScoreBatch& batch) {
  if (claim.mask.rows != batch.size() * batch.rows || claim.mask.cols != batch.cols) {
    return fmt::format("the mask is {} x {}, but the scores are {}", claim.mask.rows,
                       claim.mask.cols, io::describe(batch.shape({batch.rows, batch.cols})));
  }
  if (!claim.prices) return {};
  if (std::ssize(*claim.prices) != batch.size() * batch.cols) {
    return fmt::format("there are {} prices for {} keys", claim.prices->size(),
                       batch.size() * batch.cols);
  }
  const auto is_finite = [](double price) { return std::isfinite(price); };
  return std::all_of(claim.prices->begin(), claim.prices->end(), is_finite)
             ? ""
             : "a price is not finite";
}

Report invalid(const std::string& reason) { return {{"status", "invalid"}, {"reason", reason}}; }

/// Each item must pass on its own tolerance, so that none can borrow from another's.
Report judge(const BalanceProblem& problem, const Claim& claim, const io::ReadOptions& options) {
  const ScoreBatch& batch = problem.scores;
  if (const std::string misfit = find_misfit(claim, batch); !misfit.empty()) return invalid(misfit);
  const io::Shared<double> prices =
      claim.prices.value_or(io::Shared<double>(std::vector<double>(batch.size() * batch.cols)));
  Certificate total{.min_load = batch.rows};
  std::string doubt;
  for (std::int64_t item = 0; item < batch.size(); ++item) {
    const std::string where = batch.axes.empty() ? "" : fmt::format("item {}: ", item);
    Certificate one;
    try {
      one = check_item(problem, item, claim.mask, prices, options);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(batch.source + ": " + where + error.what());
    }
    if (!one.violation.empty()) return invalid(where + one.violation);
    if (!(one.gap <= one.tolerance) && doubt.empty()) {
      doubt = claim.prices ? fmt::format("{}the gap of {:.3g} exceeds the tolerance of {:.3g}",
                                         where, one.gap, one.tolerance)
                           : "it has no key_prices to prove it optimal; write it as .npz";
    }
    total.objective += one.objective;
    total.gap += one.gap;
    total.tolerance += one.tolerance;
    total.min_load = std::min(total.min_load, one.min_load);
    total.max_load = std::max(total.max_load, one.max_load);
  }
  Report report{{"status", doubt.empty() ? "optimal" : "feasible"},
                {"objective", total.objective},
                {"bound", total.objective + total.gap},
                {"gap", total.gap},
                {"tolerance", total.tolerance},
                {"min_load", total.min_load},
                {"max_load", total.max_load}};
  if (!doubt.empty()) report["reason"] = doubt;
  return report;
}

}  // namespace

Exit run(const VerifyCommand& command, const CommonFlags& common) {
  const BalanceProblem problem = read_problem(command.problem, common.read);
  const Claim claim = read_claim(command.result, problem.scores, common.read);
  return announce_verdict(command.result, common,
                          [&] { return judge(problem, claim, common.read); });
}

Exit announce_verdict(const std::string& result, const CommonFlags& common,
                      const std::function<Report()>& judge) {
  const auto start = std::chrono::steady_clock::now();
  Report report = judge();
  report["seconds"] =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const std::string reason = report.value("reason", "");
  if (!common.json) report.erase("reason");
  print_report(report, common.json);
  if (reason.empty()) return Exit::solved;
  fmt::print(stderr, "maskopt: {}: rejected: {}\n", result, reason);
  return Exit::failed;
}

}  // namespace maskopt::cli
