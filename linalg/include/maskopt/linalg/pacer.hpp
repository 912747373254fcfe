#pragma once

#include <algorithm>
#include <functional>

#include "maskopt/linalg/team.hpp"

namespace maskopt::linalg {

/// Polls a team from one thread's loop, whose turns are too short to read the clock in each.
class Pacer {
 public:
  explicit Pacer(const Team& team) : team_(team) {}

  /// Counts a turn that visited so many numbers.
  void operator()(Offset work = 0) {
    left_ -= work + 1;
    if (left_ > 0) return;
    left_ = kWorkPerPoll;
    team_.poll();
  }

  /// As std::ranges::sort.
  template <class List, class Key = std::identity>
  void sort(List& list, const Key& key = {}) {
    std::ranges::sort(list, [&](const auto& a, const auto& b) {
      (*this)();
      return key(a) < key(b);
    });
  }

  /// Lengthens a vector. The first touch of a gigabyte takes about half a second.
  template <class List>
  void grow(List& list, Offset size) {
    list.reserve(size);
    while (std::ssize(list) < size) {
      list.resize(std::min(size, std::ssize(list) + kWorkPerPoll));
      (*this)(kWorkPerPoll);
    }
  }

 private:
  // Some milliseconds, if every number misses the cache.
  static constexpr Offset kWorkPerPoll = 1 << 16;

  const Team& team_;
  Offset left_ = kWorkPerPoll;
};

}  // namespace maskopt::linalg
