// The inputs that `balance` and `verify` both take.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "maskopt/solvers/balance.hpp"
#include "score_batch.hpp"

namespace maskopt::cli {

struct BalanceFlags {
  ScoreFlags scores;
  /// Each is a number, a file's name, or empty.
  std::string width;
  std::string min_load;
  std::string max_load;
  /// Or "position:" and a number.
  std::string classes;
  /// Those that name no file.
  BalanceOptions options;
};

/// `position` counts queries or keys through the whole batch.
inline std::int64_t count_at(const Counts& list, std::int64_t position) {
  return list.values[position % std::ssize(list.values)];
}

struct BalanceProblem {
  ScoreBatch scores;
  BalanceOptions options;
  /// The sides of the mask, which count tiles if there is a block size.
  Index rows = 0;
  Index cols = 0;
};

/// A message of the library, with its options spelt as flags.
std::string with_flag_names(std::string message);

/// Calls the library, and words any complaint in terms of the scores' files and the flags.
template <class Work>
auto about_scores(const ScoreBatch& scores, const Work& work) {
  try {
    return work();
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(scores.source + ": " + with_flag_names(error.what()));
  }
}

BalanceProblem read_problem(const BalanceFlags& flags, const io::ReadOptions& options);

/// The same problem with the scores of tiles, and so with no block size.
BalanceProblem at_tile_level(BalanceProblem problem);

}  // namespace maskopt::cli
