#include "maskopt/linalg/team.hpp"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <exception>
#include <thread>

namespace maskopt::linalg {
namespace {

// A smaller block does not repay the waking of a thread.
constexpr std::int64_t kLeastWork = 1 << 15;
constexpr std::int64_t kWorkPerOverhead = 32;
constexpr std::int64_t kMostBlocks = 64;

// libgomp hangs in a forked child once the parent has used it, so a child works alone.
const pid_t kLoadedBy = getpid();

}  // namespace

Blocks Blocks::split(Index rows, std::int64_t work, std::int64_t overhead) {
  const std::int64_t affordable = work / std::max(kLeastWork, kWorkPerOverhead * overhead);
  const auto count = std::max<std::int64_t>(1, std::min({affordable, kMostBlocks, Offset{rows}}));
  return {rows, static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(count)))};
}

Team::Team(int threads, std::function<void()> poll) : threads_(threads), poll_(std::move(poll)) {
  if (threads_ == 0) threads_ = omp_get_max_threads();
  if (threads_ > 1 && getpid() != kLoadedBy) threads_ = 1;
}

void Team::run(int count, const std::function<void(int)>& task) const {
  if (threads_ == 1 || count <= 1) {
    for (int index = 0; index < count; ++index) {
      poll_();
      task(index);
    }
    return;
  }
  std::atomic<int> next = 0;
  std::atomic<int> done = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
#pragma omp parallel num_threads(std::min(threads_, count))
  {
    try {
      for (int index = next++; index < count && !failed; index = next++) {
        poll_();
        task(index);
        ++done;
      }
      while (omp_get_thread_num() == 0 && done < count && !failed) {
        poll_();
        std::this_thread::yield();
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace maskopt::linalg
