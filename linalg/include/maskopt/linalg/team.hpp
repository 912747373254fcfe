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
  using Poll = std::function<void()>;

  /// The calling thread alone. `poll` is called between tasks, and throws to stop the work.
  explicit Team(Poll poll = [] {}) : poll_(std::move(poll)) {}

  /// Calls `body` on the calling thread, with a team of up to `threads` (0 for OpenMP's default).
  /// Any of them may call `poll`.
  static void assemble(int threads, const Poll& poll, const std::function<void(const Team&)>& body);

  /// Runs task(0) to task(count − 1) in any order. The first exception ends the rest and is
  /// rethrown. A task must not run tasks on the same team.
  void run(int count, const std::function<void(int)>& task) const;

  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] const Poll& poller() const { return poll_; }
  void poll() const { poll_(); }

 private:
  class Board;

  Poll poll_;
  int threads_ = 1;
  Board* board_ = nullptr;
};

}  // namespace maskopt::linalg
