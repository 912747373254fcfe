#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "balance_plot.hpp"
#include "findings.hpp"
#include "maskopt/graph/stacked.hpp"
#include "maskopt/io/write.hpp"
#include "maskopt/solvers/top_w.hpp"

namespace maskopt::cli {
namespace {

/// That of the prices, for a result with this many classes.
io::Shape price_shape(const BalanceProblem& problem, std::int64_t classes) {
  return problem.scores.shape(classes > 0 ? io::Shape{classes, problem.cols}
                                          : io::Shape{problem.cols});
}

std::vector<double> read_warm_start(const std::string& path, const BalanceProblem& problem,
                                    const io::ReadOptions& options) {
  if (path.empty()) return {};
  const std::optional<io::Array> member = io::read_result_member(path, "key_prices", options);
  if (!member) {
    throw std::invalid_argument(path + ": has no key_prices; a warm start needs a .npz result");
  }
  const io::Shared<double> given = io::as_doubles(member->elements);
  const bool by_class =
      problem.options.classes.by != Classes::By::nothing && member->shape.size() > 1;
  const std::int64_t classes = by_class ? member->shape.end()[-2] : 0;
  const io::Shape shape = price_shape(problem, classes);
  std::vector<double> prices(io::element_count(shape));
  if (given.size() != prices.size() &&
      std::ssize(given) != std::max<Offset>(classes, 1) * problem.cols) {
    throw std::invalid_argument(fmt::format("{}: has prices for {} keys, but there are {}", path,
                                            io::describe(member->shape), io::describe(shape)));
  }
  for (std::size_t key = 0; key < prices.size(); ++key) {
    prices[key] = given[key % given.size()];
    if (std::isfinite(prices[key])) continue;
    throw std::invalid_argument(fmt::format("{}: price {} is {}", path, key, prices[key]));
  }
  return prices;
}

BalanceResult solve(const BalanceProblem& problem, const BalanceCommand& command,
                    const CommonFlags& common) {
  const std::vector<double> prices = read_warm_start(command.warm_start, problem, common.read);
  BalanceOptions asked = with_limits(problem.options, command.solve, common);
  asked.warm_start = prices;
  return about_scores(problem.scores, [&] { return balance(problem.scores.items, asked); });
}

io::Picture plot_first_item(const BalanceProblem& problem, const BalanceResult& result) {
  const ScoreBatch& batch = problem.scores;
  const BalanceOptions& options = problem.options;
  Counts width = options.width;
  if (std::ssize(width.values) > problem.rows) width.values.resize(std::max(problem.rows, 1));
  const bool tiled = options.block > 1;
  const TopResult top = top_w(
      tiled ? pool_tiles(batch.items[0], options.block, options.threads) : batch.items[0],
      {.width = width, .causal = options.causal, .threads = options.threads, .stop = options.stop});
  if (top.status == Status::cancelled) throw io::Cancelled();
  return plot_balance(
      top.mask.view(), result.mask.view().first_rows(problem.rows),
      fmt::format("{} queries x {} keys{}{}", batch.rows, batch.cols,
                  tiled ? fmt::format(" in tiles of {}", options.block) : "",
                  batch.size() > 1 ? fmt::format(", first of {}", batch.size()) : ""));
}

void write_mask(const io::StagedFile& file, const BalanceProblem& problem,
                const BalanceResult& result) {
  const ScoreBatch& batch = problem.scores;
  io::Members members{
      {"key_prices", io::borrow(price_shape(problem, result.classes), result.key_prices)}};
  const std::array<Index, 1> yes{1};
  if (result.status == Status::feasible) members["heuristic"] = io::borrow({}, yes);
  if (result.classes > 0) {
    members["query_classes"] = io::borrow(batch.shape({problem.rows}), result.query_classes);
  }
  const std::array block{static_cast<Index>(
      std::min<Offset>(problem.options.block, std::numeric_limits<Index>::max()))};
  KernelIndices by_key;
  if (problem.options.block > 1 && batch.size() > 0) {
    for (const auto& [indptr, indices] : kernel_indices(result.mask.view(), batch.size(), true)) {
      by_key.indptr.insert(by_key.indptr.end(), indptr.begin(), indptr.end());
      by_key.indices.insert(by_key.indices.end(), indices.begin(), indices.end());
    }
    members["block"] = io::borrow({}, block);
    members["transpose_indptr"] = io::borrow(batch.shape({problem.cols + 1}), by_key.indptr);
    members["transpose_indices"] = io::borrow({std::ssize(by_key.indices)}, by_key.indices);
  }
  io::write_mask(file, result.mask.view(), batch.shape({problem.rows, problem.cols}), members);
}

Report figures_of(const BalanceResult& result) {
  Report figures{{"objective", result.objective},
                 {"bound", result.bound},
                 {"min_load", result.min_load},
                 {"max_load", result.max_load}};
  if (result.objectives.size() > 1) figures["objectives"] = result.objectives;
  return figures;
}

Report to_report(const Infeasibility& proof) {
  return {{"item", proof.item},
          {"short_side", proof.short_side == Infeasibility::Side::rows ? "rows" : "keys"},
          {"rows", proof.rows},
          {"keys", proof.keys},
          {"need", proof.need},
          {"room", proof.room},
          {"message", to_string(proof)}};
}

}  // namespace

Exit run(const BalanceCommand& command, const CommonFlags& common) {
  const BalanceFlags& flags = command.problem;
  const ScoreFlags& from = flags.scores;
  check_outputs(command.solve, {from.matrix, from.edges, from.queries, from.keys, from.allowed,
                                flags.width, flags.min_load, flags.max_load, flags.classes});
  const BalanceProblem problem = read_problem(flags, common.read);
  const BalanceResult result = solve(problem, command, common);
  Findings found{result.status,
                 figures_of(result),
                 result.seconds,
                 result.trace,
                 [&](const io::StagedFile& file) { write_mask(file, problem, result); },
                 [&] { return plot_first_item(problem, result); },
                 result.iterations};
  if (result.infeasibility) {
    found.proof = to_report(*result.infeasibility);
    found.why_infeasible = with_flag_names(to_string(*result.infeasibility)) + problem.scores.hint;
  }
  return conclude(found, command.solve, common);
}

}  // namespace maskopt::cli
