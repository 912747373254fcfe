// Merging only ever joins a step's inputs, so it misses two sums that split the same columns in
// another place. Here a set of columns is known by the sum of their hashes, and the hash of the
// second part is that of the whole less that of the first.
#include <unordered_map>

#include "blocky/schedules.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::blocky {
namespace {

// Look-ups in all: about ten milliseconds. A larger schedule is left as it is.
constexpr Offset kMostProbes = 10'000'000;
// A table of this many flags turns away most look-ups before they reach the map.
constexpr std::uint64_t kSieve = 1 << 18;
// Keeps these hashes apart from those by which a plan is checked.
constexpr std::uint64_t kSalt = std::uint64_t{1} << 40U;

}  // namespace

Schedule resplit(const Schedule& schedule, const Team& team) {
  Offset candidates = 0;
  for (Index s = 0; s < schedule.steps(); ++s) candidates += schedule.step(s).size() > 2 ? 1 : 0;
  if (candidates == 0 || candidates * (schedule.cols + schedule.steps()) > kMostProbes)
    return schedule;

  std::vector<std::uint64_t> hashes(schedule.cols);
  for (Index j = 0; j < schedule.cols; ++j) hashes[j] = linalg::scramble(kSalt + j);
  for (Index s = 0; s < schedule.steps(); ++s) {
    std::uint64_t hash = 0;
    for (const Index input : schedule.step(s)) hash += hashes[input];
    hashes.push_back(hash);
  }
  std::unordered_map<std::uint64_t, Index> input_with;
  std::vector<std::uint8_t> sieve(kSieve);
  for (Index input = 0; input < std::ssize(hashes); ++input) {
    sieve[hashes[input] % kSieve] = 1;
    input_with.emplace(hashes[input], input);
  }

  Schedule result{schedule.rows, schedule.cols};
  std::vector<Index> inputs;
  for (Index s = 0; s < schedule.steps(); ++s) {
    const std::uint64_t whole = hashes[schedule.cols + s];
    inputs.assign(schedule.step(s).begin(), schedule.step(s).end());
    if (const Index same = input_with[whole]; same != schedule.cols + s) inputs = {same};
    for (Index first = 0; inputs.size() > 2 && first < std::ssize(hashes); ++first) {
      if (sieve[(whole - hashes[first]) % kSieve] == 0) continue;
      const auto second = input_with.find(whole - hashes[first]);
      if (second != input_with.end()) inputs = {first, second->second};
    }
    result.add_step(inputs, schedule.targets[s]);
  }
  return tidied(result, team);
}

}  // namespace maskopt::blocky
