#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "maskopt/graph/pattern.hpp"

namespace maskopt::linalg {

/// The SplitMix64 output for a counter: chance that needs no state, and so no order of calls.
constexpr std::uint64_t scramble(std::uint64_t counter) {
  std::uint64_t bits = (counter + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

/// 0 to count − 1 in an order that depends on the seed alone, with any standard library.
inline std::vector<Index> shuffled(Index count, std::uint64_t seed) {
  std::vector<Index> order = indices(0, count);
  for (Index i = 1; i < count; ++i) {
    std::swap(order[i], order[scramble((seed << 32U) + i) % (i + 1)]);
  }
  return order;
}

}  // namespace maskopt::linalg
