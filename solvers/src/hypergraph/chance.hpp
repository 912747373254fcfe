#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "maskopt/linalg/pacer.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::hypergraph {

/// A stream of random numbers that is the same with any standard library.
class Chance {
 public:
  explicit Chance(std::uint64_t seed) : counter_(linalg::scramble(seed)) {}

  /// An independent stream for each number. This one does not move.
  [[nodiscard]] Chance branch(std::uint64_t number) const {
    return Chance(counter_ ^ linalg::scramble(~number));
  }

  /// From 0 up to `count`.
  Index below(Index count) {
    const __uint128_t bits = linalg::scramble(counter_++);
    return static_cast<Index>(bits * static_cast<std::uint32_t>(count) >> 64U);
  }

  /// Moves a random choice of `count` items to the front, in random order.
  void draw(std::span<Index> items, Index count) {
    const auto size = static_cast<Index>(items.size());
    for (Index at = 0; at < count; ++at) std::swap(items[at], items[at + below(size - at)]);
  }

  std::vector<Index> permutation(Index count, linalg::Pacer& pace) {
    std::vector<Index> order = indices(0, count);
    for (Index at = 0; at < count; ++at) {
      pace();
      draw(std::span(order).subspan(at), 1);
    }
    return order;
  }

 private:
  std::uint64_t counter_;
};

}  // namespace maskopt::hypergraph
