#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "certificate.hpp"
#include "verdict.hpp"

namespace maskopt::cli {
namespace {

/// What a result file holds.
struct Saved {
  Pattern mask;
  std::optional<io::Shared<double>> prices;
  /// Whether it claims no more than to be feasible.
  bool heuristic = false;
};

Saved read_saved(const std::string& path, const BalanceProblem& problem, io::ReadOptions options) {
  // The flags for tables describe the inputs; a result has a header of words.
  options.header = false;
  const std::optional<io::Array> prices = io::read_result_member(path, "key_prices", options);
  const auto rows = static_cast<Index>(problem.scores.size() * problem.rows);
  Saved saved{io::to_pattern(io::read_mask(path, rows, problem.cols, options))};
  // The prices of the causal rule prove nothing.
  if (prices && !problem.options.causal) saved.prices = io::as_doubles(prices->elements);
  saved.heuristic = problem.options.causal || problem.options.method == Method::greedy ||
                    io::read_result_member(path, "heuristic", options);
  return saved;
}

std::string find_misfit(const Saved& saved, const ScoreBatch& batch, Offset price_count) {
  if (saved.mask.rows != batch.size() * batch.rows || saved.mask.cols != batch.cols) {
    return fmt::format("the mask is {} x {}, but the scores are {}", saved.mask.rows,
                       saved.mask.cols, io::describe(batch.shape({batch.rows, batch.cols})));
  }
  if (!saved.prices) return {};
  if (std::ssize(*saved.prices) != price_count) {
    return fmt::format("there are {} prices for {} keys", saved.prices->size(), price_count);
  }
  const auto is_finite = [](double price) { return std::isfinite(price); };
  return std::all_of(saved.prices->begin(), saved.prices->end(), is_finite)
             ? ""
             : "a price is not finite";
}

/// Asks the library for the classes and, with --most-even, for how even the loads can be.
Claim complete_model(const BalanceProblem& problem) {
  const BalanceOptions& options = problem.options;
  Claim claim;
  about_scores(problem.scores, [&] {
    if (options.classes.by != Classes::By::nothing) {
      claim.query_classes = query_classes(problem.scores.items, options);
      claim.classes = static_cast<Index>(std::max<Offset>(options.classes.count, 1));
      for (const Index own : claim.query_classes) claim.classes = std::max(claim.classes, own + 1);
    }
    if (options.most_even) {
      BalanceResult even = balance(problem.scores.items, options);
      if (even.status <= Status::feasible) claim.most_even = std::move(even.mask);
    }
  });
  if (options.stop.stop_requested()) throw io::Cancelled();
  return claim;
}

/// Each item must pass on its own tolerance, so that none can borrow from another's.
Report judge(const BalanceProblem& problem, const Saved& saved) {
  const ScoreBatch& batch = problem.scores;
  Claim claim = complete_model(problem);
  const Offset price_count = batch.size() * std::max(claim.classes, 1) * batch.cols;
  if (const std::string misfit = find_misfit(saved, batch, price_count); !misfit.empty()) {
    return invalid(misfit);
  }
  claim.mask = saved.mask;
  claim.prices = saved.prices.value_or(io::Shared<double>(std::vector<double>(price_count)));
  Certificate total{.min_load = batch.rows};
  std::string doubt;
  for (std::int64_t item = 0; item < batch.size(); ++item) {
    const std::string where = batch.axes.empty() ? "" : fmt::format("item {}: ", item);
    const Certificate one =
        io::about(batch.name_of(item), [&] { return check_item(problem, item, claim); });
    if (!one.violation.empty()) return invalid(where + one.violation);
    if (!(one.gap <= one.tolerance) && doubt.empty()) {
      doubt = saved.prices ? fmt::format("{}the gap of {:.3g} exceeds the tolerance of {:.3g}",
                                         where, one.gap, one.tolerance)
                           : "it has no key_prices to prove it optimal; write it as .npz";
    }
    total.objective += one.objective;
    total.gap += one.gap;
    total.tolerance += one.tolerance;
    total.min_load = std::min(total.min_load, one.min_load);
    total.max_load = std::max(total.max_load, one.max_load);
  }
  Report report{{"status", doubt.empty() && !problem.options.causal ? "optimal" : "feasible"},
                {"objective", total.objective},
                {"bound", total.objective + total.gap},
                {"gap", total.gap},
                {"tolerance", total.tolerance},
                {"min_load", total.min_load},
                {"max_load", total.max_load}};
  if (!doubt.empty() && !saved.heuristic) report["reason"] = doubt;
  return report;
}

}  // namespace

Exit run(const VerifyCommand& command, const CommonFlags& common) {
  const BalanceProblem problem = at_tile_level(read_problem(command.problem, common.read));
  const Saved saved = read_saved(command.result, problem, common.read);
  return announce_verdict(command.result, common, [&] { return judge(problem, saved); });
}

}  // namespace maskopt::cli
