#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "platform.hpp"

namespace maskopt::gpu {
namespace {

constexpr unsigned kMostThreads = 1024;
constexpr unsigned kMostBlocks = 0x7fffffff;
constexpr std::size_t kMostSharedBytes = 48 << 10;
// A few times what a kernel uses under the sanitizers, which clear the whole of it at each switch.
constexpr std::size_t kStackBytes = 64 << 10;

enum class State { ready, at_exchange, at_barrier, done };

struct Fiber {
  ucontext_t context{};
  std::vector<char> stack;
  State state = State::done;
  unsigned line = 0;
  std::span<float> values;
  int distance = 0;
};

struct Block {
  const char* name = "";
  const std::function<void()>* thread = nullptr;
  int number = 0;
  int running = 0;
  ucontext_t scheduler{};
  std::array<Fiber, kMostThreads> fibers;
  std::vector<Packet> shared;
};

Block block;

void require(bool holds, const char* fault) {
  if (holds) return;
  std::fprintf(stderr, "%s, block %d, thread %d: %s\n", block.name, block.number, block.running,
               fault);
  std::abort();
}

void wait(State state, unsigned line) {
  Fiber& fiber = block.fibers[block.running];
  fiber.state = state;
  fiber.line = line;
  swapcontext(&fiber.context, &block.scheduler);
}

/// A fiber serves the same thread of block after block.
void serve() {
  while (true) {
    (*block.thread)();
    wait(State::done, 0);
  }
}

void prepare(Fiber& fiber) {
  fiber.state = State::ready;
  if (!fiber.stack.empty()) return;
  fiber.stack.resize(kStackBytes);
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  makecontext(&fiber.context, serve, 0);
}

/// Odd blocks take their warps and lanes backwards, so a missing barrier shows in some block.
int in_turn(int i, int count) { return block.number % 2 == 0 ? i : count - 1 - i; }

/// Runs a warp until it ends or meets a barrier.
void run_warp(int first) {
  const std::span<Fiber> lanes = std::span(block.fibers).subspan(first, kWarp);
  while (true) {
    for (int i = 0; i < kWarp; ++i) {
      block.running = first + in_turn(i, kWarp);
      Fiber& fiber = block.fibers[block.running];
      if (fiber.state == State::ready) swapcontext(&block.scheduler, &fiber.context);
    }
    if (std::ranges::count(lanes, State::at_exchange, &Fiber::state) == 0) return;
    const Fiber& model = lanes[0];
    for (const Fiber& lane : lanes) {
      require(lane.state == State::at_exchange && lane.line == model.line &&
                  lane.distance == model.distance && lane.values.size() == model.values.size(),
              "the lanes of a warp are not all at the same shuffle");
    }
    for (int i = 0; i < kWarp; ++i) {
      const int other = i ^ model.distance;
      if (i < other) std::ranges::swap_ranges(lanes[i].values, lanes[other].values);
      lanes[i].state = State::ready;
    }
  }
}

void run_block(int threads) {
  const std::span<Fiber> fibers = std::span(block.fibers).first(threads);
  std::ranges::for_each(fibers, prepare);
  block.shared = std::vector<Packet>();
  while (true) {
    for (int w = 0; w < threads / kWarp; ++w) run_warp(in_turn(w, threads / kWarp) * kWarp);
    if (std::ranges::count(fibers, State::done, &Fiber::state) == threads) return;
    for (Fiber& fiber : fibers) {
      require(fiber.state == State::at_barrier && fiber.line == fibers[0].line,
              "the threads of a block are not all at the same barrier");
      fiber.state = State::ready;
    }
  }
}

void require_aligned(const void* packet) {
  require(reinterpret_cast<std::uintptr_t>(packet) % sizeof(Packet) == 0, "a misaligned packet");
}

}  // namespace

int thread_index() { return block.running; }
int block_index() { return block.number; }
void block_barrier(unsigned line) { wait(State::at_barrier, line); }

void exchange(std::span<float> values, int distance, unsigned line) {
  require(distance > 0 && distance < kWarp, "a shuffle leaves its warp");
  block.fibers[block.running].values = values;
  block.fibers[block.running].distance = distance;
  wait(State::at_exchange, line);
}

void* shared_bytes(std::size_t bytes) {
  require(bytes <= kMostSharedBytes, "too much shared memory");
  block.shared.resize((bytes + sizeof(Packet) - 1) / sizeof(Packet), {{~0U, ~0U, ~0U, ~0U}});
  return block.shared.data();
}

Packet load_packet(const void* from) {
  require_aligned(from);
  Packet packet;
  std::memcpy(&packet, from, sizeof packet);
  return packet;
}

void store_packet(void* to, const Packet& packet) {
  require_aligned(to);
  std::memcpy(to, &packet, sizeof packet);
}

/// The last block goes first: no block may count on an earlier one.
void run_grid(const Grid& grid, const std::function<void()>& thread) {
  block.name = grid.name;
  block.thread = &thread;
  require(grid.blocks > 0 && grid.blocks <= kMostBlocks && grid.threads > 0 &&
              grid.threads <= kMostThreads && grid.threads % kWarp == 0,
          "a grid that cannot be launched");
  for (block.number = static_cast<int>(grid.blocks - 1); block.number >= 0; --block.number) {
    run_block(static_cast<int>(grid.threads));
  }
}

std::string device_name() { return "the emulator on the host"; }

void copy_to_device(void* to, const void* from, std::size_t bytes, Stream /*stream*/) {
  std::memcpy(to, from, bytes);
}

}  // namespace maskopt::gpu
