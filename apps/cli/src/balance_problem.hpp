// The inputs that `balance` and `verify` both take.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "score_batch.hpp"

namespace maskopt::cli {

struct BalanceFlags {
  ScoreFlags scores;
  /// Each is a number, a file's name, or empty.
  std::string width;
  std::string min_load;
  std::string max_load;
};

/// One number, one for each query or key, or those of all items in turn. Empty if not given.
using CountList = std::vector<std::int64_t>;

/// `position` counts queries or keys through the whole batch.
inline std::int64_t count_at(const CountList& list, std::int64_t position) {
  return list[position % std::ssize(list)];
}

struct BalanceProblem {
  ScoreBatch scores;
  CountList width;
  CountList min_load;
  CountList max_load;
};

BalanceProblem read_problem(const BalanceFlags& flags, const io::ReadOptions& options);

}  // namespace maskopt::cli
