#include "block_commands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "block_plot.hpp"
#include "findings.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/io/blocks.hpp"
#include "maskopt/io/write.hpp"
#include "maskopt/linalg/buffer.hpp"
#include "maskopt/solvers/aggregate.hpp"
#include "maskopt/solvers/decompose.hpp"

namespace maskopt::cli {
namespace {

Report figures_of(const DecomposeResult& result) {
  const BlockPlan& plan = result.plan;
  return {{"terms", plan.terms().count()},
          {"rectangles", plan.terms().rectangles()},
          {"residual_entries", plan.terms().residual_entries()},
          {"entries", result.entries},
          {"row_reads", plan.row_reads()},
          {"plan_bytes", plan.bytes()},
          {"method", to_string(plan.method())}};
}

/// A vector is one column.
template <class Real>
Stack<const Real> to_stack(const io::Array& array) {
  const io::Shape& shape = array.shape;
  const Real* data = std::get<io::Shared<Real>>(array.elements).data();
  if (shape.size() == 1) return {data, shape[0], 1};
  return {data, shape[shape.size() - 2], shape.back(),
          io::element_count(std::span(shape).first(shape.size() - 2))};
}

/// `inputs` are the values, then any queries and keys.
template <class Real>
Exit apply(const BlockPlan& plan, const std::vector<io::Array>& inputs,
           const AggregateCommand& command, const CommonFlags& common) {
  const Stack<const Real> values = to_stack<Real>(inputs[0]);
  const Offset rows = command.transpose ? plan.cols() : plan.rows();
  io::Shape shape = inputs[0].shape;
  shape[std::max<std::size_t>(shape.size(), 2) - 2] = rows;
  require_memory(static_cast<double>(values.items * values.cols) * rows * sizeof(Real),
                 "the product");
  const auto multiply = [&](linalg::Buffer<Real>& numbers, bool approximate) {
    numbers.resize(io::element_count(shape));
    const Stack<Real> out{numbers.data(), rows, values.cols, values.items};
    const auto options = with_limits(
        AggregateOptions{
            .transpose = command.transpose, .mean = command.mean, .approximate = approximate},
        command.solve, common);
    return io::about(command.values, [&] {
      if (inputs.size() == 1) return aggregate(plan, values, out, options);
      return linear_attention(plan, to_stack<Real>(inputs[1]), to_stack<Real>(inputs[2]), values,
                              out, options);
    });
  };

  linalg::Buffer<Real> out;
  AggregateResult result = multiply(out, command.approximate);
  const bool dropped = result.status == Status::feasible;
  Report figures{{"method", dropped ? "terms" : to_string(plan.method())}};
  if (command.approximate) {
    linalg::Buffer<Real> exact;
    if (dropped) result.status = std::max(result.status, multiply(exact, false).status);
    if (result.status > Status::feasible) exact.clear();
    double error = 0;
    double size = 0;
    for (std::size_t at = 0; at < exact.size(); ++at) {
      error += std::pow(double{out[at]} - exact[at], 2);
      size += std::pow(double{exact[at]}, 2);
    }
    const TermCost cost = dropped ? cost_of(plan.terms(), plan.terms().count())
                                  : TermCost{plan.row_reads(), plan.bytes()};
    figures["row_reads"] = cost.row_reads;
    figures["plan_bytes"] = cost.bytes;
    figures["mask_error"] = result.mask_error;
    figures["error"] = error == 0 ? 0 : std::sqrt(error / size);
  }
  const Trace trace{{"mask_error"}, {{0, "product", result.seconds, {result.mask_error}}}};
  const auto write = [&](const io::StagedFile& file) {
    io::write_npy(file, io::borrow(shape, out));
  };
  return conclude(
      {result.status, figures, result.seconds, trace, write, [&] { return plot_plan(plan); }},
      command.solve, common);
}

}  // namespace

Exit run(const DecomposeCommand& command, const CommonFlags& common) {
  io::check_extension(command.solve.output, ".npz");
  check_outputs(command.solve, {command.mask});
  const Pattern mask = io::read_pattern(command.mask, common.read);
  const DecomposeResult result = decompose(
      mask.view(), with_limits(DecomposeOptions{.max_terms = command.max_terms,
                                                .rectangle_penalty = command.rectangle_penalty},
                               command.solve, common));
  return conclude({result.status, figures_of(result), result.seconds, result.trace,
                   [&](const io::StagedFile& file) { io::write_plan(file, result.plan); },
                   [&] { return plot_plan(result.plan); }},
                  command.solve, common);
}

Exit run(const AggregateCommand& command, const CommonFlags& common) {
  io::check_extension(command.solve.output, ".npy");
  check_outputs(command.solve, {command.plan, command.values, command.queries, command.keys});
  if (command.queries.empty() != command.keys.empty()) {
    throw std::invalid_argument("--queries and --keys go together");
  }
  const BlockPlan plan = io::read_plan(command.plan, common.read);
  std::vector<io::Array> inputs;
  const std::array paths{command.values, command.queries, command.keys};
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    inputs.push_back(io::read_array(path, common.read));
    if (inputs.back().shape.empty()) throw std::invalid_argument(path + ": is a single number");
  }
  const auto is_narrow = [](const io::Array& array) {
    return std::holds_alternative<io::Shared<float>>(array.elements);
  };
  if (std::ranges::all_of(inputs, is_narrow)) return apply<float>(plan, inputs, command, common);
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    inputs[at].elements = widen(paths[at], inputs[at].elements);
  }
  return apply<double>(plan, inputs, command, common);
}

Exit run(const Gamma2Command& command, const CommonFlags& common) {
  io::check_extension(command.solve.output, ".npz");
  check_outputs(command.solve, {command.matrix});
  const auto matrix = io::read_real_matrix(command.matrix, common.read);
  const auto options = with_limits(
      Gamma2Options{.tolerance = command.tolerance, .rank = command.rank}, command.solve, common);
  const Gamma2Result result = io::about(command.matrix, [&] { return gamma2(matrix, options); });
  Report figures{{"lower", result.lower}, {"upper", result.upper}, {"min_terms", result.min_terms}};
  if (result.min_terms < 0x1p53) figures["min_terms"] = std::llround(result.min_terms);
  if (result.proxy) {
    figures["proxy"] = *result.proxy;
    figures["fit_error"] = *result.fit_error;
  }
  return conclude({result.status, figures, result.seconds, result.trace,
                   [&](const io::StagedFile& file) { io::write_factors(file, result); },
                   [&] { return plot_factors(result); }, result.iterations},
                  command.solve, common);
}

Report demo_blocks(const std::string& folder, const CommonFlags& common) {
  constexpr Index kTokens = 256;
  constexpr Index kWindow = 64;
  constexpr Index kSinks = 8;
  const std::string path = std::filesystem::path(folder) / "blocks.png";
  io::check_picture_path(path);
  Intervals mask{kTokens, kTokens};
  for (Index i = 0; i < kTokens; ++i) {
    mask.begins.insert(mask.begins.end(), {0, std::max(0, i + 1 - kWindow)});
    mask.ends.insert(mask.ends.end(), {std::min(kSinks, i + 1), i + 1});
    mask.row_start.push_back(std::ssize(mask.ends));
  }
  const DecomposeResult result =
      decompose(mask, with_limits(DecomposeOptions{.rectangle_penalty = 0}, {}, common));
  const Pattern entries = to_mask(result.plan);
  const Gamma2Result norm =
      gamma2(to_sparse(entries.view(), std::vector<double>(entries.edges(), 1)),
             with_limits(Gamma2Options{}, {}, common));
  OutputSet files(common);
  plot_plan(result.plan).write_png(files.add(path));
  files.commit();

  if (!common.json) {
    fmt::print("\nA causal window of {} keys and {} attention sinks, on {} tokens\n\n", kWindow,
               kSinks, kTokens);
    fmt::print("  row reads    {} for one product, against {} for CSR\n", result.plan.row_reads(),
               result.entries);
    fmt::print("  terms        {}; gamma2 is {:.3f}, so at least {} are needed\n",
               result.plan.terms().count(), norm.lower, norm.min_terms);
    fmt::print("  time         {:.1f} ms\n  picture      {}\n", 1000 * result.seconds, path);
  }
  Report report = figures_of(result);
  report["gamma2"] = norm.lower;
  report["picture"] = path;
  return report;
}

}  // namespace maskopt::cli
