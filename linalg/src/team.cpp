#include "maskopt/linalg/team.hpp"

#include <hwy/cache_control.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <exception>
#include <thread>

#include "seats.hpp"

namespace maskopt::linalg {
namespace {

// A smaller block does not repay the waking of a thread.
constexpr std::int64_t kLeastWork = 1 << 15;
constexpr std::int64_t kWorkPerOverhead = 32;
constexpr std::int64_t kMostBlocks = 64;

// A waiting thread spins this long before it sleeps, which spans the gaps between short passes.
constexpr std::chrono::microseconds kSpin{500};
using Clock = std::chrono::steady_clock;

// libgomp hangs in a forked child once the parent has used it, so a child works alone.
const pid_t kLoadedBy = getpid();

}  // namespace

Blocks Blocks::split(Index rows, std::int64_t work, std::int64_t overhead) {
  const std::int64_t affordable = work / std::max(kLeastWork, kWorkPerOverhead * overhead);
  const auto count = std::max<std::int64_t>(1, std::min({affordable, kMostBlocks, Offset{rows}}));
  return {rows, static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(count)))};
}

/// Where the caller posts tasks and the other threads claim them.
///
/// A solve has hundreds of short passes. With an OpenMP region for each, every pass would wait for
/// every thread, and one busy core would slow the solve thirtyfold. Here a pass waits only for the
/// tasks that were claimed.
class Team::Board {
 public:
  Board(int threads, const Poll& poll) : poll_(poll), seats_(threads) {}

  void run(int count, const std::function<void(int)>& task) {
    task_ = &task;
    count_ = count;
    unfinished_ = count;
    post(count);
    while (claim()) make_way();
    const auto start = Clock::now();
    while (unfinished_ > 0) {
      hwy::Pause();
      if (Clock::now() - start < kSpin) continue;
      attempt(poll_);
      std::this_thread::sleep_for(kSpin / 8);
    }
    if (failed_.exchange(false)) std::rethrow_exception(failure_);
  }

  void serve(int thread) {
    seats_.take(thread);
    for (auto idle_since = Clock::now(); unclaimed_ != kClosed; hwy::Pause()) {
      if (claim()) {
        idle_since = Clock::now();
      } else if (Clock::now() - idle_since > kSpin) {
        seats_.leave(thread);
        unclaimed_.wait(0);
        seats_.take(thread);
        idle_since = Clock::now();
      }
    }
    await_seats();
  }

  void close() {
    post(kClosed);
    await_seats();
  }

 private:
  static constexpr int kClosed = -1;

  /// A thread that has no seat yet may be waiting for this one's processor.
  bool make_way() {
    if (seats_.all_taken(omp_get_num_threads())) return false;
    std::this_thread::yield();
    return true;
  }

  /// OpenMP's own barrier would spin without making way.
  void await_seats() {
    const auto start = Clock::now();
    while (make_way()) {
      if (Clock::now() - start > kSpin) std::this_thread::sleep_for(kSpin / 8);
    }
  }

  void post(int count) {
    seats_.note_caller();
    unclaimed_ = count;
    unclaimed_.notify_all();
  }

  bool claim() {
    int left = unclaimed_;
    while (left > 0 && !unclaimed_.compare_exchange_weak(left, left - 1)) {
    }
    if (left <= 0) return false;
    attempt([&] {
      poll_();
      (*task_)(count_ - left);
    });
    --unfinished_;
    return true;
  }

  template <class Work>
  void attempt(const Work& work) {
    try {
      if (!failed_) work();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  const Poll& poll_;
  Seats seats_;
  const std::function<void(int)>* task_ = nullptr;
  int count_ = 0;
  std::atomic<int> unclaimed_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

void Team::assemble(int threads, const Poll& poll, const std::function<void(const Team&)>& body) {
  Team team(poll);
  if (threads != 1 && getpid() == kLoadedBy) {
    // More threads than processors would only take turns.
    team.threads_ = std::min(threads == 0 ? omp_get_max_threads() : threads, omp_get_num_procs());
  }
  if (team.threads_ == 1) {
    body(team);
    return;
  }
  Board board(team.threads_, poll);
  team.board_ = &board;
  std::exception_ptr failure;
#pragma omp parallel num_threads(team.threads_)
  if (omp_get_thread_num() == 0) {
    try {
      body(team);
    } catch (...) {
      failure = std::current_exception();
    }
    board.close();
  } else {
    board.serve(omp_get_thread_num());
  }
  if (failure) std::rethrow_exception(failure);
}

void Team::run(int count, const std::function<void(int)>& task) const {
  if (board_ != nullptr && count > 1) {
    board_->run(count, task);
    return;
  }
  for (int index = 0; index < count; ++index) {
    poll_();
    task(index);
  }
}

}  // namespace maskopt::linalg
