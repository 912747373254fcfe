#include "balance_problem.hpp"

#include <fmt/core.h>

#include <charconv>
#include <stdexcept>

namespace maskopt::cli {
namespace {

CountList read_count_flag(const char* flag, const std::string& text, const ScoreBatch& batch,
                          Index side, const char* side_name, const io::ReadOptions& options) {
  if (text.empty()) return {};
  if (text.find_first_not_of("0123456789+-.,eE") == std::string::npos) {
    std::int64_t count = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, count);
    if (error == std::errc() && stop == end && count >= 0) return {count};
    throw std::invalid_argument(
        fmt::format("{} must be a whole number from 0 up, or a file, not {}", flag, text));
  }
  CountList counts = io::read_counts(text, side, options);
  const std::int64_t size = std::ssize(counts);
  if (size != 1 && size != side && size != side * batch.size()) {
    throw std::invalid_argument(fmt::format(
        "{}: holds {} numbers, but {} needs one for each of the {} {}{}", text, size, flag, side,
        side_name, batch.size() > 1 ? ", once or for every item of the batch" : ""));
  }
  return counts.empty() ? CountList{0} : counts;
}

void check_load_order(const BalanceProblem& problem) {
  if (problem.min_load.empty() || problem.max_load.empty()) return;
  const std::int64_t keys = std::max(std::ssize(problem.min_load), std::ssize(problem.max_load));
  for (std::int64_t key = 0; key < keys; ++key) {
    const std::int64_t least = count_at(problem.min_load, key);
    const std::int64_t most = count_at(problem.max_load, key);
    if (least <= most) continue;
    throw std::invalid_argument(fmt::format("--min-load {} exceeds --max-load {}{}", least, most,
                                            keys > 1 ? fmt::format(" at entry {}", key) : ""));
  }
}

}  // namespace

BalanceProblem read_problem(const BalanceFlags& flags, const io::ReadOptions& options) {
  BalanceProblem problem{read_scores(flags.scores, options)};
  const ScoreBatch& batch = problem.scores;
  problem.width = read_count_flag("--width", flags.width, batch, batch.rows, "queries", options);
  problem.min_load =
      read_count_flag("--min-load", flags.min_load, batch, batch.cols, "keys", options);
  problem.max_load =
      read_count_flag("--max-load", flags.max_load, batch, batch.cols, "keys", options);
  check_load_order(problem);
  return problem;
}

}  // namespace maskopt::cli
