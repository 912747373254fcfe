#include "balance_problem.hpp"

#include <fmt/core.h>

#include <array>
#include <stdexcept>

#include "flags.hpp"

namespace maskopt::cli {
namespace {

bool looks_like_number(const std::string& text) {
  return text.find_first_not_of("0123456789+-.,eE") == std::string::npos;
}

Counts read_count_flag(const char* flag, const std::string& text, const ScoreBatch& batch,
                       Index side, const std::string& side_name, const io::ReadOptions& options) {
  if (text.empty()) return {};
  if (looks_like_number(text)) return static_cast<std::int64_t>(parse_whole(flag, text));
  const std::vector<std::int64_t> counts = io::read_counts(text, side, options);
  const std::int64_t size = std::ssize(counts);
  if (size != 1 && size != side && size != side * batch.size()) {
    throw std::invalid_argument(fmt::format(
        "{}: holds {} numbers, but {} needs one for each of the {} {}{}", text, size, flag, side,
        side_name, batch.size() > 1 ? ", once or for every item of the batch" : ""));
  }
  return counts.empty() ? Counts(0) : Counts(counts);
}

void check_load_order(const BalanceOptions& problem) {
  const auto& [lows, highs] = std::tie(problem.min_load.values, problem.max_load.values);
  if (lows.empty() || highs.empty()) return;
  const std::int64_t keys = std::max(std::ssize(lows), std::ssize(highs));
  for (std::int64_t key = 0; key < keys; ++key) {
    const std::int64_t least = count_at(problem.min_load, key);
    const std::int64_t most = count_at(problem.max_load, key);
    if (least <= most) continue;
    throw std::invalid_argument(fmt::format("--min-load {} exceeds --max-load {}{}", least, most,
                                            keys > 1 ? fmt::format(" at entry {}", key) : ""));
  }
}

Classes read_classes(const std::string& text, const BalanceProblem& problem,
                     const std::string& queries, const io::ReadOptions& options) {
  constexpr std::string_view kPosition = "position:";
  if (text.empty()) return {};
  const bool by_position = text.starts_with(kPosition);
  if (!by_position && !looks_like_number(text)) {
    Counts labels =
        read_count_flag("--classes", text, problem.scores, problem.rows, queries, options);
    if (problem.rows == 0) return Classes::by_label({});
    if (std::ssize(labels.values) >= problem.rows) return Classes::by_label(std::move(labels));
    throw std::invalid_argument(
        fmt::format("{}: holds one label, but --classes needs one for each of the {} {}", text,
                    problem.rows, queries));
  }
  const auto count = static_cast<std::int64_t>(
      parse_whole("K in --classes", text.substr(by_position ? kPosition.size() : 0)));
  return by_position ? Classes::by_position(count) : Classes::by_score(count);
}

/// The library names its options without dashes.
void check_as_flags(const BalanceOptions& options) {
  try {
    balance(std::span<const Scores>(), options);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(with_flag_names(error.what()));
  }
}

}  // namespace

std::string with_flag_names(std::string message) {
  constexpr std::array<std::array<std::string_view, 2>, 10> kNames{
      {{"causal ", "--causal "},
       {"with block", "with --block"},
       {"with classes", "with --classes"},
       {"method ", "--method "},
       {"most_even", "--most-even"},
       {"min_load", "--min-load"},
       {"max_load", "--max-load"},
       {"global_keys", "--global-keys"},
       {"window ", "--window "},
       {"locality ", "--locality "}}};
  for (const auto& [name, flag] : kNames) {
    if (const auto at = message.find(name); at != std::string::npos)
      message.replace(at, name.size(), flag);
  }
  return message;
}

BalanceProblem read_problem(const BalanceFlags& flags, const io::ReadOptions& options) {
  BalanceOptions unread = flags.options;
  if (!flags.classes.empty()) unread.classes = Classes::by_label({});
  check_as_flags(unread);

  BalanceProblem problem{read_scores(flags.scores, options), flags.options};
  const ScoreBatch& batch = problem.scores;
  BalanceOptions& asked = problem.options;
  problem.rows = count_tiles(batch.rows, asked.block);
  problem.cols = count_tiles(batch.cols, asked.block);
  const std::string queries = asked.block > 1 ? "tiles of queries" : "queries";
  const std::string keys = asked.block > 1 ? "tiles of keys" : "keys";
  asked.width = read_count_flag("--width", flags.width, batch, problem.rows, queries, options);
  asked.min_load =
      read_count_flag("--min-load", flags.min_load, batch, problem.cols, keys, options);
  asked.max_load =
      read_count_flag("--max-load", flags.max_load, batch, problem.cols, keys, options);
  asked.classes = read_classes(flags.classes, problem, queries, options);
  asked.threads = options.threads;
  asked.stop = options.stop;
  check_load_order(asked);
  return problem;
}

BalanceProblem at_tile_level(BalanceProblem problem) {
  const std::int64_t block = std::exchange(problem.options.block, 1);
  if (block == 1) return problem;
  for (Scores& item : problem.scores.items) item = pool_tiles(item, block, problem.options.threads);
  problem.scores.rows = problem.rows;
  problem.scores.cols = problem.cols;
  return problem;
}

}  // namespace maskopt::cli
