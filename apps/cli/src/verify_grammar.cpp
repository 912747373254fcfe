// The flags of `verify`, and the kind of result that they describe.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "block_commands.hpp"
#include "grammar.hpp"

namespace maskopt::cli {
namespace {

constexpr const char* kAnyResult = "Scores or costs";
constexpr const char* kMask = "A balanced mask";
constexpr const char* kPlan = "A transport plan";
constexpr const char* kRegular = "A regular mask, with --width";
constexpr const char* kPartition = "A partition, with --points M and --width";

/// Refuses the flags of other kinds of result, which would otherwise go unchecked.
void allow_only(const Flags& flags, std::initializer_list<std::string_view> wanted,
                const char* kind) {
  const auto is_wanted = [&](std::string_view name) {
    return std::ranges::find(wanted, name) != wanted.end();
  };
  for (const auto& [name, heading] : flags.given()) {
    if (name == "result" || heading == kCommonHeading || is_wanted(name) || is_wanted(heading)) {
      continue;
    }
    throw std::invalid_argument(fmt::format("{} has no meaning for {}", name, kind));
  }
}

std::int64_t needed(const char* flag, const std::string& text, const char* kind) {
  if (text.empty())
    throw std::invalid_argument(fmt::format("{} is needed to verify {}", flag, kind));
  return static_cast<std::int64_t>(parse_whole(flag, text, std::numeric_limits<Index>::max()));
}

Exit verify_regular(const AnyVerifyCommand& command, const CommonFlags& common) {
  allow_only(*command.flags, {kRegular, "--width"}, "a regular mask");
  RegularFlags problem = command.regular;
  problem.width = needed("--width", command.mask.width, "a regular mask");
  return run(VerifyRegularCommand{command.result, problem}, common);
}

Exit verify_partition(const AnyVerifyCommand& command, const CommonFlags& common) {
  if (command.partition.sizes.empty() || command.plan.points.size() != 1) {
    throw std::invalid_argument(
        "a partition needs --points M and --sizes, and a plan two files for --points");
  }
  allow_only(*command.flags, {kPartition, "--points", "--width"}, "a partition");
  PartitionFlags problem = command.partition;
  problem.points = needed("--points", command.plan.points[0], "a partition");
  problem.width = needed("--width", command.mask.width, "a partition");
  return run(VerifyPartitionCommand{command.result, problem}, common);
}

}  // namespace

void declare(const Flags& flags, AnyVerifyCommand& command) {
  command.flags = flags;
  flags.path("result", command.result, "What -o wrote");
  flags.require({"result"});
  flags.path("matrix", command.matrix, "For `decompose` or `gamma2`, its input");
  flags.heading(kAnyResult);
  add_scores(flags, command.mask.scores);
  flags.heading(kMask);
  add_terms(flags, command.mask);
  flags.heading(kPlan);
  flags.path("--cost", command.plan.costs.matrix, "Dense or sparse costs");
  flags.two_paths("--points", command.plan.points, "Or two sets of points, one a row", 1);
  add_terms(flags, command.plan);
  flags.heading(kRegular);
  add_terms(flags, command.regular);
  flags.heading(kPartition);
  add_terms(flags, command.partition);
}

Exit run(const AnyVerifyCommand& command, const CommonFlags& common) {
  const Flags& flags = *command.flags;
  const auto has_any = [given = flags.given()](std::string_view heading) {
    return std::ranges::count(given, heading, &Flags::Given::heading) > 0;
  };
  if (has_any(kRegular)) return verify_regular(command, common);
  if (has_any(kPartition) || command.plan.points.size() == 1) {
    return verify_partition(command, common);
  }
  if (!command.matrix.empty()) {
    allow_only(flags, {"matrix", "--tolerance"}, "a result of decompose or gamma2");
    VerifyBlocksCommand blocks{command.result, command.matrix};
    if (has_any(kPlan)) blocks.tolerance = command.plan.tolerance;
    return run(blocks, common);
  }
  if (has_any(kMask) || !command.mask.scores.matrix.empty()) {
    allow_only(flags, {kAnyResult, kMask}, "a mask");
    if (command.mask.width.empty())
      throw std::invalid_argument("--width is needed to verify a mask");
    return run(VerifyCommand{command.result, command.mask}, common);
  }
  if (!has_any(kAnyResult) && !has_any(kPlan)) {
    throw std::invalid_argument(
        "give the inputs that the result was solved from; see `maskopt verify --help`");
  }
  TransportFlags plan = command.plan;
  plan.costs = command.mask.scores;
  plan.costs.matrix = command.plan.costs.matrix;
  return run(VerifyPlanCommand{command.result, plan}, common);
}

}  // namespace maskopt::cli
