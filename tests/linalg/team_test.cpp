#include "maskopt/linalg/team.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>

namespace maskopt::linalg {
namespace {

TEST_CASE("every task runs once, pass after pass, and the body stays on the caller's thread") {
  const auto caller = std::this_thread::get_id();
  std::vector<int> runs(7);
  Team::assemble(
      4, [] {},
      [&](const Team& team) {
        CHECK(std::this_thread::get_id() == caller);
        for (int pass = 0; pass < 5000; ++pass) team.run(7, [&](int task) { ++runs[task]; });
      });
  CHECK(std::ranges::count(runs, 5000) == 7);
}

TEST_CASE("an exception from a task or a poll reaches the caller, and the team works on") {
  std::atomic<bool> stop = false;
  const Team::Poll poll = [&] {
    if (stop) throw std::runtime_error("stopped");
  };
  const auto fail_late = [](int task) {
    if (task == 13) throw std::domain_error("thirteen");
  };
  Team::assemble(2, poll, [&](const Team& team) {
    CHECK_THROWS_WITH(team.run(20, fail_late), "thirteen");
    CHECK_NOTHROW(team.run(10, fail_late));
    stop = true;
    CHECK_THROWS_WITH(team.run(10, fail_late), "stopped");
  });
}

}  // namespace
}  // namespace maskopt::linalg
