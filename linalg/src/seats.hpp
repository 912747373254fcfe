// Keeps the threads of one OpenMP region on processors of their own.
//
// When no processor is idle, as while a BLAS spins after a product, Linux wakes a thread beside the
// one that woke it. At OpenMP's barriers each of the two then spins through a whole time slice
// while the other waits, which adds 8 ms to a call of any length.
#pragma once

#include <atomic>
#include <vector>

namespace maskopt::linalg {

class Seats {
 public:
  /// The calling thread is number 0, and is seated.
  explicit Seats(int threads);

  /// For any other thread, when it starts or wakes. It moves if it shares a processor.
  void take(int thread);
  /// Before it sleeps.
  void leave(int thread);
  /// For thread 0, which is never moved, to say where it now runs.
  void note_caller();

  [[nodiscard]] bool all_taken(int threads) const { return taken_ == threads; }

 private:
  std::vector<std::atomic<int>> processors_;
  std::atomic<int> taken_ = 1;
};

}  // namespace maskopt::linalg
