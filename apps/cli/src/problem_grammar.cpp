// The flags that state each problem.
#include "grammar.hpp"

namespace maskopt::cli {

void add_scores(const Flags& flags, ScoreFlags& from) {
  flags.path("--scores", from.matrix, "A dense or sparse matrix; -inf or absent forbids a pair");
  flags.path("--edges", from.edges, "Or a table of row, column and value, with indices from 0");
  flags.path("--queries", from.queries, "Or queries and keys, scored q.k/sqrt(d)");
  flags.path("--keys", from.keys, "The keys for --queries");
  flags.path("--allowed", from.allowed, "A mask of 0 and 1: only its pairs may be used");
}

void add_terms(const Flags& flags, BalanceFlags& problem) {
  BalanceOptions& options = problem.options;
  flags.text("--width", problem.width, "N|FILE", "Keys (columns) that each query (row) keeps");
  flags.text("--min-load", problem.min_load, "N|FILE", "Fewest queries for each key");
  flags.text("--max-load", problem.max_load, "N|FILE", "Most queries for each key");
  flags.toggle("--most-even", options.most_even,
               "If the loads cannot be met, make the largest as small as can be");
  flags.text("--classes", problem.classes, "K|position:K|FILE",
             "Even loads also within K quantiles, K runs, or labelled classes");
  flags.real("--locality", options.locality, "X", "Subtract X |i - j| / keys from each score");
  flags.whole("--window", options.window, "N", "Force the keys within N of each query",
              kLargestCount);
  flags.whole("--global-keys", options.global_keys, "N",
              "Force the first N keys, exempt from the loads", kLargestCount);
  flags.whole("--block", options.block, "N", "Balance N x N tiles; all other numbers count tiles",
              kLargestCount);
  flags.toggle("--causal", options.causal,
               "Choose row by row; --max-load is a cap (default: 2 x width)");
  const auto set_method = [&options](const std::string& name) {
    options.method = name == "greedy" ? Method::greedy : Method::exact;
  };
  flags.choice("--method", set_method, "exact|greedy", "Greedy proves nothing (default: exact)");
}

void add_terms(const Flags& flags, TransportFlags& problem) {
  flags.two_paths("--grids", problem.grids, "Or two grids of masses, whose cells lie 1 apart");
  flags.choice(
      "--metric", [&problem](const std::string& name) { problem.metric = name; },
      "sqeuclidean|euclidean|cityblock", "For points and grids (default: sqeuclidean)");
  flags.path("--source", problem.source, "The mass of each row");
  flags.path("--target", problem.target, "The mass of each column");
  flags.toggle("--normalize", problem.normalize, "Scale both totals to 1");
  flags.real("--entropy", problem.entropy, "E", "Add E * sum of x (log x - 1) over the masses x");
  flags.real("--quadratic", problem.quadratic, "E", "Or add E/2 * sum of x^2");
  flags.exclude("--entropy", {"--quadratic"});
  flags.real("--density", problem.density, "D",
             "Keep at most this share of a regularised plan's pairs");
  flags.real("--tolerance", problem.tolerance, "X",
             "A regularised plan's marginal residual (default: 1e-9)");
}

void add_terms(const Flags& flags, RegularFlags& problem) {
  flags.whole("--rows", problem.rows, "Q", "The number of queries");
  flags.whole("--cols", problem.cols, "S", "The number of keys");
  flags.whole("--heads", problem.heads, "H", "A batch of this many masks");
  flags.whole("--seed", problem.seed, "N", "The same seed gives the same mask (default: 0)",
              std::numeric_limits<std::uint64_t>::max());
}

void add_terms(const Flags& flags, PartitionFlags& problem) {
  flags.text("--sizes", problem.sizes, "LIST|FILE", "The number of edges in each class");
  flags.whole("--copies", problem.copies, "L", "How often each subset occurs (default: 1)");
}

}  // namespace maskopt::cli
