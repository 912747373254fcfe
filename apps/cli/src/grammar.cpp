#include "grammar.hpp"

#include <fmt/core.h>

#include "block_commands.hpp"
#include "help.hpp"

namespace maskopt::cli {
namespace {

constexpr std::uint64_t kMostThreads = 1024;
constexpr const char* kAnyFormat = "Write the result, in the format of the extension";
constexpr const char* kProofFormat = "Write the result; only .npz keeps the proof";

void add_outputs(const Flags& flags, SolveFlags& solve, const char* output, bool iterates = true) {
  flags.heading("Outputs");
  flags.path("-o,--output", solve.output, output);
  flags.text("--plot", solve.plot, "FILE.png", "Draw the result");
  if (iterates) flags.text("--trace", solve.trace, "FILE.csv", "Write one row an iteration");
  flags.heading(kCommonHeading);
  flags.real("--time-limit", solve.time_limit, "SECONDS", "Give up after solving for this long");
}

void add_common(const Flags& flags, CommonFlags& common, bool reads_tables) {
  flags.heading(kCommonHeading);
  flags.toggle("--json", common.json, "Print the outcome as one JSON object");
  flags.whole("--threads", common.read.threads, "N", "Threads to use (default: all cores)",
              kMostThreads);
  if (!reads_tables) return;
  const auto add_question = [&](const char* name, std::optional<bool>& answer, const char* help) {
    const auto store = [&answer](const std::string& word) { answer = word == "yes"; };
    flags.choice(name, store, "yes|no", help);
  };
  add_question("--header", common.read.header, "Does a first line of numbers name the columns?");
  add_question("--row-labels", common.read.row_labels,
               "Does a first column of numbers name the rows?");
}

void declare(const Flags& flags, BalanceCommand& command) {
  add_scores(flags, command.problem.scores);
  add_terms(flags, command.problem);
  flags.require({"--width"});
  flags.path("--warm-start", command.warm_start, "Start from the prices of an earlier .npz result");
  add_outputs(flags, command.solve, kProofFormat);
}

void declare(const Flags& flags, RegularCommand& command) {
  flags.whole("--width", command.problem.width, "W", "Keys that each query keeps");
  add_terms(flags, command.problem);
  flags.require({"--rows", "--cols", "--width"});
  add_outputs(flags, command.solve, kAnyFormat);
}

void declare(const Flags& flags, PartitionCommand& command) {
  flags.whole("--points", command.problem.points, "M", "The number of points");
  flags.whole("--width", command.problem.width, "W", "Points in each edge");
  add_terms(flags, command.problem);
  flags.require({"--points", "--width", "--sizes"});
  add_outputs(flags, command.solve, kAnyFormat);
}

void declare(const Flags& flags, StatsCommand& command) {
  flags.path("mask", command.mask, "A mask of 0 and 1, or a batch of them");
  flags.require({"mask"});
  add_scores(flags, command.scores);
  flags.toggle("--causal", command.causal, "Allow query i only the keys 0 to i");
  flags.whole("--rows", command.rows, "Q", "Without scores: queries in each mask of a stack");
  flags.whole("--cols", command.cols, "S", "Without scores: keys, which an edge list may not show");
  for (const char* side : {"--rows", "--cols"}) {
    flags.exclude(side, {"--scores", "--edges", "--queries"});
  }
  add_outputs(flags, command.solve, "Write every key's load", false);
}

void declare(const Flags& flags, TransportCommand& command) {
  ScoreFlags& from = command.problem.costs;
  flags.path("--cost", from.matrix, "A dense or sparse matrix; inf or absent forbids a pair");
  flags.path("--edges", from.edges, "Or a table of row, column and cost, with indices from 0");
  flags.path("--queries", from.queries, "Or queries and keys, at the cost -q.k/sqrt(d)");
  flags.path("--keys", from.keys, "The keys for --queries");
  flags.two_paths("--points", command.problem.points, "Or two sets of points, one a row");
  add_terms(flags, command.problem);
  flags.path("--allowed", from.allowed, "A mask of 0 and 1: only its pairs may be used");
  flags.choice(
      "--hierarchy", [&command](const std::string& name) { command.hierarchy = name; },
      "auto|consecutive|tree|none", "How coarse levels are made (default: auto)");
  flags.two_paths("--groups", command.groups, "Or a group number for each row and each column");
  flags.path("--warm-start", command.warm_start,
             "Start from the potentials of an earlier .npz result");
  add_outputs(flags, command.solve, kProofFormat);
}

void declare(const Flags& flags, DecomposeCommand& command) {
  flags.path("mask", command.mask, "A dense or sparse matrix of 0 and 1");
  flags.require({"mask"});
  flags.whole("--max-terms", command.max_terms, "L",
              "What this many terms miss stays in the residual (default: 32)");
  flags.real("--rectangle-penalty", command.rectangle_penalty, "X",
             "A rectangle's cost in squared error; 0 seeks the fewest terms");
  add_outputs(flags, command.solve, "Write the plan, as .npz");
}

void declare(const Flags& flags, AggregateCommand& command) {
  flags.path("plan", command.plan, "What `decompose -o` wrote");
  flags.path("values", command.values, "An array of [batch..., columns, d], or a vector");
  flags.require({"plan", "values"});
  flags.toggle("--transpose", command.transpose, "Multiply by the transposed mask");
  flags.toggle("--mean", command.mean, "Divide each row by its number of entries");
  flags.toggle("--approximate", command.approximate, "Drop the residual and report the error");
  flags.path("--queries", command.queries, "Features for normalised linear attention");
  flags.path("--keys", command.keys, "The keys' features for --queries");
  add_outputs(flags, command.solve, "Write the product, as .npy");
}

void declare(const Flags& flags, Gamma2Command& command) {
  flags.path("matrix", command.matrix, "A dense or sparse real matrix");
  flags.require({"matrix"});
  flags.real("--tolerance", command.tolerance, "X", "Relative gap of the bounds (default: 1e-4)");
  flags.whole("--rank", command.rank, "R", "Use a low-rank proxy, for a large sparse matrix");
  add_outputs(flags, command.solve, "Write the factors and weights, as .npz");
}

void declare(const Flags& flags, DemoCommand& command) {
  flags.text("folder,-o,--output", command.folder, "FOLDER",
             "Where the pictures go (default: maskopt-demo)");
}

}  // namespace

template <class Command>
void Grammar::add(const char* name, const char* summary, const char* footer) {
  const auto command = std::make_shared<Command>();
  const Flags flags = parser_.add_command(name, summary, footer, [this, command] {
    chosen_ = [this, command] { return run(*command, common_); };
  });
  declare(flags, *command);
  add_common(flags, common_,
             !std::is_same_v<Command, RegularCommand> && !std::is_same_v<Command, DemoCommand>);
}

void Grammar::add_completion() {
  const Flags flags = parser_.add_command(
      "completion", "Print a script with which a shell completes commands", help::kCompletion, {});
  const auto choose = [this](const std::string& shell) {
    chosen_ = [this, shell] {
      fmt::print("{}", completion_script(shell, parser_.outline()));
      return Exit::solved;
    };
  };
  flags.choice("shell", choose, "bash|zsh|fish", "The shell");
  flags.require({"shell"});
}

Grammar::Grammar(const std::string& version)
    : parser_("Exact sparse attention masks by graph optimisation", help::kProgram, version) {
  add<BalanceCommand>("balance", "Find the best mask that spreads queries evenly over keys",
                      help::kBalance);
  add<RegularCommand>("regular", "Draw a random mask with even loads", help::kRegular);
  add<PartitionCommand>("partition", "Split all subsets of one size into almost regular classes",
                        help::kPartition);
  add<StatsCommand>("stats", "Report a mask's loads, and the score that it keeps", help::kStats);
  add<TransportCommand>("transport", "Find the cheapest way to move masses", help::kTransport);
  add<DecomposeCommand>("decompose", "Plan fast, exact products with a binary mask",
                        help::kDecompose);
  add<AggregateCommand>("aggregate", "Multiply values by a decomposed mask", help::kAggregate);
  add<Gamma2Command>("gamma2", "Bound a matrix's factorisation norm", help::kGamma2);
  add<AnyVerifyCommand>("verify", "Check a result without the solver", help::kVerify);
  add<DemoCommand>("demo", "Solve a real attention head and draw it", help::kDemo);
  add_completion();
}

Exit Grammar::execute(int count, const char* const* arguments, const std::stop_token& stop) {
  common_.read.stop = stop;
  const Parser::Outcome outcome = parser_.parse(count, arguments);
  if (outcome == Parser::Outcome::command) return chosen_();
  return outcome == Parser::Outcome::answered ? Exit::solved : Exit::bad_input;
}

}  // namespace maskopt::cli
