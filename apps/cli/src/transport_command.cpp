#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "findings.hpp"
#include "maskopt/io/write.hpp"
#include "transport_plot.hpp"

namespace maskopt::cli {
namespace {

io::Shared<double> read_warm_start(const std::string& path, const io::ReadOptions& options) {
  if (path.empty()) return {};
  const std::optional<io::Array> member = io::read_result_member(path, "g", options);
  if (!member) {
    throw std::invalid_argument(path + ": has no potentials; a warm start needs a .npz result");
  }
  return io::as_doubles(member->elements);
}

TransportResult solve(const TransportProblem& problem, const TransportCommand& command,
                      const CommonFlags& common) {
  const io::ReadOptions& read = common.read;
  const io::Shared<double> warm_start = read_warm_start(command.warm_start, read);
  std::vector<std::int64_t> source_groups;
  std::vector<std::int64_t> target_groups;
  if (!command.groups.empty()) {
    source_groups = io::read_counts(command.groups[0], problem.batch.rows, read);
    target_groups = io::read_counts(command.groups[1], problem.batch.cols, read);
  }
  TransportOptions options = with_limits(problem.options, command.solve, common);
  if (command.hierarchy == "consecutive") options.hierarchy = Hierarchy::consecutive;
  if (command.hierarchy == "none") options.hierarchy = Hierarchy::none;
  if (command.hierarchy == "tree") options.hierarchy = Hierarchy::tree;
  options.source_groups = source_groups;
  options.target_groups = target_groups;
  options.warm_start = warm_start;
  return io::about(problem.batch.source, [&] { return transport(problem.costs, options); });
}

void write_plan(const io::StagedFile& file, const ScoreBatch& batch,
                const TransportResult& result) {
  io::write_plan(file, result.plan.view(), result.mass, batch.shape({batch.rows, batch.cols}),
                 {{"f", io::borrow(batch.shape({batch.rows}), result.f)},
                  {"g", io::borrow(batch.shape({batch.cols}), result.g)}});
}

io::Picture plot_first_item(const ScoreBatch& batch, const TransportResult& result) {
  const std::string which = batch.size() > 1 ? fmt::format(", first of {}", batch.size()) : "";
  return plot_transport(result, batch.rows,
                        fmt::format("{} sources x {} targets{}", batch.rows, batch.cols, which));
}

Report figures_of(const TransportResult& result) {
  Report figures{{"objective", result.objective},
                 {"transport_cost", result.transport_cost},
                 {"bound", result.bound},
                 {"marginal_residual", result.marginal_residual},
                 {"omitted_mass", result.omitted_mass},
                 {"edges", result.plan.edges()}};
  if (result.objectives.size() > 1) figures["objectives"] = result.objectives;
  return figures;
}

Report to_report(const Shortfall& proof) {
  return {{"item", proof.item}, {"sources", proof.sources}, {"targets", proof.targets},
          {"need", proof.need}, {"room", proof.room},       {"message", to_string(proof)}};
}

}  // namespace

Exit run(const TransportCommand& command, const CommonFlags& common) {
  std::vector<std::string> inputs = command.problem.files();
  inputs.insert(inputs.end(), command.groups.begin(), command.groups.end());
  check_outputs(command.solve, inputs);
  const TransportProblem problem = read_problem(command.problem, common.read);
  const TransportResult result = solve(problem, command, common);
  Findings found{result.status,
                 figures_of(result),
                 result.seconds,
                 result.trace,
                 [&](const io::StagedFile& file) { write_plan(file, problem.batch, result); },
                 [&] { return plot_first_item(problem.batch, result); },
                 result.iterations};
  if (result.infeasibility) {
    found.proof = to_report(*result.infeasibility);
    found.why_infeasible = to_string(*result.infeasibility) + problem.batch.hint;
  }
  return conclude(found, command.solve, common);
}

}  // namespace maskopt::cli
