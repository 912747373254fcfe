// Chance for the property tests, the same with any standard library.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::testing {

/// MASKOPT_TRIALS multiplies the number of random problems.
inline int trials(int usual) {
  const char* factor = std::getenv("MASKOPT_TRIALS");  // NOLINT(concurrency-mt-unsafe)
  return usual * (factor == nullptr ? 1 : std::stoi(factor));
}

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : counter_(seed << 32U) {}

  Index below(Offset limit) { return static_cast<Index>(linalg::scramble(counter_++) % limit); }
  Index between(Index least, Index most) { return least + below(most - least + 1); }
  /// From 0 up to 1.
  double share() { return 0x1p-53 * static_cast<double>(linalg::scramble(counter_++) >> 11U); }

 private:
  std::uint64_t counter_;
};

}  // namespace maskopt::testing
