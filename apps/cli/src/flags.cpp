#include "flags.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

namespace maskopt::cli {
namespace {

constexpr int kMaxThreads = 1024;
constexpr std::size_t kHelpColumn = 28;

constexpr const char* kMainFooter = R"(Example:
  maskopt balance --scores scores.npy --width 64 -o mask.npz

Exit status: 0 solved, 1 failed or rejected, 2 bad input, 3 infeasible, 4 time limit,
130 interrupted. `maskopt COMMAND --help` describes a command.)";

constexpr const char* kBalanceFooter =
    R"(Files are .npy, .npz (or file.npz:key), .mtx, .csv, .tsv or .txt, the last four also as .gz.
With no load bound, every key serves the floor or the ceiling of the mean load. With one bound,
the other is open. Leading axes of an array are a batch.

Examples:
  maskopt balance --scores scores.npy --width 64 -o mask.npz
  maskopt balance --queries q.npy --keys k.npy --width 64 --plot mask.png
  maskopt balance --edges bids.csv --width 3 --min-load 10 --max-load 20 -o reviews.csv)";

constexpr const char* kVerifyFooter =
    R"(Give the inputs and bounds that the result was solved from. The exit status is 0 only if the
mask is proved optimal, which takes the prices that a .npz result carries.

Example:
  maskopt verify mask.npz --scores scores.npy --width 64)";

constexpr const char* kDemoFooter = R"(Example:
  maskopt demo pictures)";

CLI::Option* add_path(CLI::App& app, const char* name, std::string& path, const char* help,
                      const char* kind = "FILE") {
  // An unset shell variable must not silently drop a constraint.
  const auto not_empty = [](const std::string& text) { return text.empty() ? "is empty" : ""; };
  return app.add_option(name, path, help)->type_name(kind)->check(not_empty);
}

void add_yes_or_no(CLI::App& app, const char* name, std::optional<bool>& choice, const char* help) {
  const auto choose = [&choice](const std::string& word) { choice = word == "yes"; };
  app.add_option_function<std::string>(name, choose, help)
      ->type_name("yes|no")
      ->check(CLI::IsMember({"yes", "no"}).description(""));
}

void add_common(CLI::App& app, CommonFlags& flags) {
  app.add_flag("--json", flags.json, "Print the outcome as one JSON object");
  app.add_option("--threads", flags.read.threads, "Threads to use (default: all cores)")
      ->type_name("N")
      ->check(CLI::Range(0, kMaxThreads).description(""));
}

void add_table_flags(CLI::App& app, CommonFlags& flags) {
  add_yes_or_no(app, "--header", flags.read.header, "Does a first line of numbers name columns?");
  add_yes_or_no(app, "--row-labels", flags.read.row_labels,
                "Does a first column of numbers name rows?");
}

void add_solve(CLI::App& app, SolveFlags& flags) {
  add_path(app, "-o,--output", flags.output, "Write the result; the extension is the format");
  add_path(app, "--trace", flags.trace, "Write one row an iteration", "FILE.csv");
  add_path(app, "--plot", flags.plot, "Draw the result", "FILE.png");
  const auto is_duration = [](const std::string& text) {
    return std::strtod(text.c_str(), nullptr) >= 0 ? "" : "must be 0 or more";
  };
  app.add_option("--time-limit", flags.time_limit, "Give up after solving for this long")
      ->type_name("SECONDS")
      ->check(is_duration);
}

void add_problem(CLI::App& app, BalanceFlags& flags) {
  ScoreFlags& from = flags.scores;
  add_path(app, "--scores", from.matrix, "Dense or sparse scores; -inf or absent forbids a pair");
  add_path(app, "--edges", from.edges, "Or a table of row, column, score");
  add_path(app, "--queries", from.queries, "Or queries and keys, scored q.k/sqrt(d)");
  add_path(app, "--keys", from.keys, "The keys for --queries");
  add_path(app, "--width", flags.width, "Keys that each query keeps", "N|FILE")->required();
  add_path(app, "--allowed", from.allowed, "Choose only among these pairs", "MASK");
  add_path(app, "--min-load", flags.min_load, "Fewest queries for each key", "N|FILE");
  add_path(app, "--max-load", flags.max_load, "Most queries for each key", "N|FILE");
}

}  // namespace

Invocation parse_arguments(int count, const char* const* arguments, const char* version) {
  CLI::App app("Exact sparse attention masks by graph optimisation", "maskopt");
  app.get_formatter()->column_width(kHelpColumn);
  app.set_version_flag("--version", fmt::format("maskopt {}", version));
  app.footer(kMainFooter)->require_subcommand(0, 1);
  CommonFlags common;

  BalanceCommand balance;
  CLI::App& balance_app =
      *app.add_subcommand("balance", "Find the best mask that spreads queries evenly over keys");
  add_problem(*balance_app.footer(kBalanceFooter), balance.problem);
  add_path(balance_app, "--warm-start", balance.warm_start,
           "Start from the prices of an earlier .npz result", "RESULT");
  add_table_flags(balance_app, common);
  add_solve(balance_app, balance.solve);
  add_common(balance_app, common);

  VerifyCommand verify;
  CLI::App& verify_app = *app.add_subcommand("verify", "Check a result without the solver");
  add_path(*verify_app.footer(kVerifyFooter), "result", verify.result, "What `balance -o` wrote")
      ->required();
  add_problem(verify_app, verify.problem);
  add_table_flags(verify_app, common);
  add_common(verify_app, common);

  DemoCommand demo;
  CLI::App& demo_app = *app.add_subcommand("demo", "Balance a real attention head and draw it");
  add_path(*demo_app.footer(kDemoFooter), "folder,-o,--output", demo.folder,
           "Where the picture goes (default: maskopt-demo)", "FOLDER");
  add_common(demo_app, common);

  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return {app.exit(error) == 0 ? Exit::solved : Exit::bad_input};
  }
  if (balance_app.parsed()) return {balance, common};
  if (verify_app.parsed()) return {verify, common};
  if (demo_app.parsed()) return {demo, common};
  fmt::print(stderr, "{}", app.help());
  return {Exit::bad_input};
}

}  // namespace maskopt::cli
