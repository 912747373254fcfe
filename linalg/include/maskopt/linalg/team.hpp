#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "maskopt/graph/pattern.hpp"

namespace maskopt::linalg {

/// Rows cut into consecutive blocks. The cut depends on the problem alone, so sums taken block by
/// block have the same bits at any thread count.
struct Blocks {
  Index rows = 0;
  int count = 1;

  /// `work` is in elements read. `overhead` is what each block costs besides, in the same unit.
  static Blocks split(Index rows, std::int64_t work, std::int64_t overhead);
  [[nodiscard]] Index begin(int block) const {
    return static_cast<Index>(std::int64_t{rows} * block / count);
  }
  [[nodiscard]] Index end(int block) const { return begin(block + 1); }
};

/// The threads that one call may use, and its way to be interrupted.
class Team {
 public:
  /// `threads` = 0 takes OpenMP's default. `poll` is called from any thread, and throws to stop.
  explicit Team(
      int threads = 1, std::function<void()> poll = [] {});

  /// Runs task(0) to task(count − 1) in any order. The first exception ends the rest and is
  /// rethrown. The calling thread keeps polling until all are done.
  void run(int count, const std::function<void(int)>& task) const;

  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] const std::function<void()>& poller() const { return poll_; }
  void poll() const { poll_(); }

 private:
  int threads_;
  std::function<void()> poll_;
};

}  // namespace maskopt::linalg
