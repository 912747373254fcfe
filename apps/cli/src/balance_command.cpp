#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "balance_plot.hpp"
#include "commands.hpp"
#include "maskopt/io/write.hpp"
#include "maskopt/solvers/balance.hpp"
#include "progress_bar.hpp"

namespace maskopt::cli {
namespace {

std::vector<double> read_warm_start(const std::string& path, const ScoreBatch& batch,
                                    const io::ReadOptions& options) {
  if (path.empty()) return {};
  const std::optional<io::Array> member = io::read_result_member(path, "key_prices", options);
  if (!member) {
    throw std::invalid_argument(path + ": has no key_prices; a warm start needs a .npz result");
  }
  const io::Shared<double> given = io::as_doubles(member->elements);
  std::vector<double> prices(batch.size() * batch.cols);
  if (given.size() != prices.size() && std::ssize(given) != batch.cols) {
    throw std::invalid_argument(fmt::format("{}: has prices for {} keys, but there are {}", path,
                                            io::describe(member->shape),
                                            io::describe(batch.shape({batch.cols}))));
  }
  for (std::size_t key = 0; key < prices.size(); ++key) {
    prices[key] = given[key % given.size()];
    if (std::isfinite(prices[key])) continue;
    throw std::invalid_argument(fmt::format("{}: price {} is {}", path, key, prices[key]));
  }
  return prices;
}

BalanceResult solve(const BalanceProblem& problem, const BalanceCommand& command,
                    const io::ReadOptions& options) {
  const std::vector<double> prices = read_warm_start(command.warm_start, problem.scores, options);
  try {
    return balance(problem.scores.items, {.width = problem.width,
                                          .min_load = problem.min_load,
                                          .max_load = problem.max_load,
                                          .warm_start = prices,
                                          .threads = options.threads,
                                          .time_limit = command.solve.time_limit,
                                          .stop = options.stop,
                                          .progress = progress_bar()});
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(problem.scores.source + ": " + error.what());
  }
}

io::Picture plot_first_item(const BalanceProblem& problem, const BalanceResult& result,
                            const io::ReadOptions& options) {
  const ScoreBatch& batch = problem.scores;
  CountList width = problem.width;
  if (std::ssize(width) > batch.rows) width.resize(std::max(batch.rows, 1));
  const auto row_start = std::span(result.mask.row_start).first(batch.rows + 1);
  const PatternView first{batch.rows, batch.cols, row_start,
                          std::span(result.mask.columns).first(row_start.back())};
  const std::string which = batch.size() > 1 ? fmt::format(", first of {}", batch.size()) : "";
  return plot_balance(top_keys(batch.items[0], width, options).mask.view(), first,
                      fmt::format("{} queries x {} keys{}", batch.rows, batch.cols, which));
}

void write_files(const BalanceProblem& problem, const BalanceResult& result,
                 const SolveFlags& flags, const io::ReadOptions& options) {
  const ScoreBatch& batch = problem.scores;
  const bool solved = result.status == Status::optimal;
  std::optional<io::Picture> picture;
  if (solved && !flags.plot.empty()) picture = plot_first_item(problem, result, options);
  OutputSet files;
  if (solved && !flags.output.empty()) {
    const io::Member prices{"key_prices", batch.shape({batch.cols}), result.key_prices};
    io::write_mask(files.add(flags.output), result.mask.view(),
                   batch.shape({batch.rows, batch.cols}), {&prices, 1}, options.stop);
  }
  if (!flags.trace.empty()) io::write_trace(files.add(flags.trace), result.trace);
  if (picture) picture->write_png(files.add(flags.plot));
  files.commit(options.stop);
}

Report to_report(const BalanceResult& result) {
  Report report{{"status", to_string(result.status)}};
  if (result.status == Status::optimal) {
    report["objective"] = result.objective;
    report["bound"] = result.bound;
    report["min_load"] = result.min_load;
    report["max_load"] = result.max_load;
    if (result.objectives.size() > 1) report["objectives"] = result.objectives;
  } else {
    for (const char* key : {"objective", "bound", "min_load", "max_load"}) report[key] = nullptr;
  }
  report["iterations"] = result.iterations;
  report["seconds"] = result.seconds;
  if (result.infeasibility) report["proof"] = cli::to_report(*result.infeasibility);
  return report;
}

}  // namespace

Exit run(const BalanceCommand& command, const CommonFlags& common) {
  const BalanceFlags& flags = command.problem;
  const ScoreFlags& from = flags.scores;
  check_outputs(command.solve, {from.matrix, from.edges, from.queries, from.keys, from.allowed,
                                flags.width, flags.min_load, flags.max_load});
  const BalanceProblem problem = read_problem(flags, common.read);
  const BalanceResult result = solve(problem, command, common.read);
  if (result.status == Status::cancelled) throw io::Cancelled();
  write_files(problem, result, command.solve, common.read);
  print_report(to_report(result), common.json);
  if (result.infeasibility) {
    fmt::print(stderr, "maskopt: infeasible: {}\n", to_string(*result.infeasibility));
  } else if (result.status == Status::time_limit) {
    fmt::print(stderr, "maskopt: the time limit passed before a mask was proved optimal\n");
  }
  return exit_for(result.status);
}

}  // namespace maskopt::cli
