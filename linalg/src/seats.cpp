#include "seats.hpp"

#include <sched.h>

#include <algorithm>

namespace maskopt::linalg {
namespace {

constexpr int kNowhere = -1;

/// Moves the calling thread to any other processor that it may use, and leaves it unbound there.
void move_off(const std::vector<std::atomic<int>>& occupied) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t vacant = allowed;
  for (const int processor : occupied) {
    if (processor != kNowhere) CPU_CLR(processor, &vacant);
  }
  // With none vacant the call fails, and the thread stays.
  if (sched_setaffinity(0, sizeof(vacant), &vacant) == 0) {
    sched_setaffinity(0, sizeof(allowed), &allowed);
  }
}

}  // namespace

Seats::Seats(int threads) : processors_(threads) {
  std::fill(processors_.begin(), processors_.end(), kNowhere);
  note_caller();
}

void Seats::take(int thread) {
  const int own = processors_[thread] = sched_getcpu();
  if (std::count(processors_.begin(), processors_.end(), own) > 1) {
    move_off(processors_);
    processors_[thread] = sched_getcpu();
  }
  ++taken_;
}

void Seats::leave(int thread) {
  processors_[thread] = kNowhere;
  --taken_;
}

void Seats::note_caller() { processors_[0].store(sched_getcpu(), std::memory_order_relaxed); }

}  // namespace maskopt::linalg
