// Cuts a schedule into parts for threads, orders each part's steps, and gives its sums slots.
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <tuple>
#include <utility>

#include "maskopt/linalg/pacer.hpp"
#include "maskopt/linalg/random.hpp"
#include "sum_code.hpp"

namespace maskopt::linalg {
namespace {

// Threads that split each row lose about this factor, since each decodes every step and fetches
// its neighbour's cache lines. Up to it, they rather take whole rows and repeat some sums.
constexpr double kMostRepetition = 1.35;
// Where rows cannot be split, any division that saves a tenth of the time will do.
constexpr double kLargestShare = 0.9;
// Later parts repeat more sums, so their shares are corrected, at most this many times and
// until they differ by this factor.
constexpr int kBalancingRounds = 3;
constexpr double kBalanced = 1.1;
// Writing an output, which is seldom in the cache, takes as long as this many reads.
constexpr double kCostOfOutput = 3;
// Threads whose rows are mixed lose about this factor, as each prefetches the others' cache lines.
constexpr double kCostOfMixing = 1.3;
// The steps of a regular mask repeat a few shapes. They are left in the order that suits the cache.
constexpr double kLeastSurprises = 0.25;
// Some tens of milliseconds on the widest strips, and some tens of microseconds on the narrowest.
constexpr Offset kWordsPerPoll = 1 << 16;

/// The inputs of a step that are earlier sums, once they have been put last.
std::span<const Index> sums_of(const Schedule& schedule, Index s) {
  const std::span<const Index> inputs = schedule.step(s);
  const auto is_value = [&](Index input) { return input < schedule.cols; };
  return {std::ranges::partition_point(inputs, is_value), inputs.end()};
}

double cost_of(const Schedule& schedule, Index s, bool is_written) {
  return static_cast<double>(schedule.step(s).size() + 1) + (is_written ? kCostOfOutput : 0);
}

/// Some of the outputs, and the steps that they need.
struct Share {
  std::vector<Index> steps;
  /// By step: whether it is one of these outputs, and whether another of these steps reads it.
  std::vector<bool> is_written;
  std::vector<bool> is_read;
  /// In row reads.
  double cost = 0;

  Share(const Schedule& schedule, std::span<const Index> outputs, Pacer& pace)
      : is_written(schedule.steps()), is_read(schedule.steps()) {
    for (const Index s : outputs) is_written[s] = true;
    for (Index s = schedule.steps() - 1; s >= 0; --s) {
      if (!is_written[s] && !is_read[s]) continue;
      pace(std::ssize(schedule.step(s)));
      steps.push_back(s);
      cost += cost_of(schedule, s, is_written[s]);
      for (const Index input : sums_of(schedule, s)) is_read[input - schedule.cols] = true;
    }
    std::ranges::reverse(steps);
  }
};

double longest(const std::vector<Share>& shares) {
  return std::ranges::max_element(shares, {}, &Share::cost)->cost;
}

/// Cuts a list of outputs into `count` runs of about equal cost.
std::vector<Share> cut(const Schedule& schedule, std::span<const Index> outputs, Offset count,
                       Pacer& pace) {
  std::vector<double> before{0};
  for (const Index s : outputs) before.push_back(before.back() + cost_of(schedule, s, true));
  std::vector<double> weights(count, 1);
  for (int round = 0;; ++round) {
    const double scale = before.back() / std::reduce(weights.begin(), weights.end());
    std::vector<Share> shares;
    double goal = 0;
    std::size_t last = 0;
    for (const double weight : weights) {
      const std::size_t first = last;
      goal += scale * weight;
      while (last < outputs.size() && before[last] < goal) ++last;
      shares.emplace_back(schedule, outputs.subspan(first, last - first), pace);
    }
    const double shortest = std::ranges::min_element(shares, {}, &Share::cost)->cost;
    if (round == kBalancingRounds || longest(shares) <= kBalanced * shortest) return shares;
    for (Offset k = 0; k < count; ++k) weights[k] /= shares[k].cost + 1;
  }
}

/// Runs of rows, unless runs of steps repeat far fewer sums, as they do in a shuffled mask.
std::vector<Share> best_cut(const Schedule& schedule, Offset count, double whole, Pacer& pace) {
  std::vector<Index> in_turn;
  std::vector<Index> by_row(schedule.rows);
  for (Index s = 0; s < schedule.steps(); ++s) {
    if (schedule.targets[s] != Schedule::kNoRow) in_turn.push_back(by_row[schedule.targets[s]] = s);
  }
  std::vector<Share> rows = cut(schedule, by_row, count, pace);
  if (in_turn == by_row || longest(rows) * static_cast<double>(count) <= kCostOfMixing * whole) {
    return rows;
  }
  std::vector<Share> steps = cut(schedule, in_turn, count, pace);
  return longest(rows) <= kCostOfMixing * longest(steps) ? std::move(rows) : std::move(steps);
}

/// Steps of one shape take the same branches in a kernel.
std::uint64_t shape_of(const Schedule& schedule, const Share& share, Index s) {
  const std::uint64_t sums = sums_of(schedule, s).size();
  const std::uint64_t writes = (share.is_read[s] ? 2 : 0) + (share.is_written[s] ? 1 : 0);
  return (writes << 62U) + (sums << 31U) + (schedule.step(s).size() - sums);
}

/// Whether many shapes differ from what last followed the same two.
bool is_irregular(const std::vector<std::uint64_t>& shapes) {
  std::vector<std::uint64_t> expected(1024);
  double surprises = 0;
  for (std::size_t at = 2; at < shapes.size(); ++at) {
    const std::uint64_t history = scramble(scramble(shapes[at - 2]) + shapes[at - 1]);
    surprises += std::exchange(expected[history % expected.size()], shapes[at]) != shapes[at];
  }
  return surprises > kLeastSurprises * static_cast<double>(shapes.size());
}

/// Within each window, steps run level by level, and those of one shape together.
void group_by_shape(const Schedule& schedule, Offset window, Share& share, Pacer& pace) {
  std::vector<std::uint64_t> shapes;
  shapes.reserve(share.steps.size());
  for (const Index s : share.steps) shapes.push_back(shape_of(schedule, share, s));
  if (!is_irregular(shapes)) return;
  // Levels count down from the window's end, so that all that it does not itself read are level 0.
  std::vector<Index> level(schedule.steps());
  std::vector<std::tuple<Index, std::uint64_t, Index>> keys;
  for (Offset begin = 0; begin < std::ssize(shapes); begin += window) {
    pace(window);
    keys.clear();
    for (Offset at = std::min(begin + window, std::ssize(shapes)) - 1; at >= begin; --at) {
      const Index s = share.steps[at];
      keys.emplace_back(level[s], shapes[at], s);
      for (const Index input : sums_of(schedule, s)) {
        level[input - schedule.cols] = std::min(level[input - schedule.cols], level[s] - 1);
      }
    }
    std::ranges::sort(keys);
    for (Offset k = 0; k < std::ssize(keys); ++k) share.steps[begin + k] = std::get<2>(keys[k]);
  }
}

/// Counts a step into the last run, or begins another. `step` is a run of one, which is chained if
/// it reads a sum that is less than kBundle steps old.
void add_to_runs(SumRun step, std::vector<SumRun>& runs) {
  const auto shape = [](const SumRun& run) {
    return std::tuple(run.values, run.slots, run.is_kept, run.is_written);
  };
  const bool alike = !runs.empty() && !step.polls && shape(runs.back()) == shape(step);
  if (alike && (!step.is_chained || runs.back().is_chained || runs.back().count < kBundle)) {
    runs.back().is_chained |= step.is_chained;
    ++runs.back().count;
  } else {
    step.is_chained = false;
    runs.push_back(step);
  }
}

void mark_diagonals(SumPart& part) {
  const Index* code = part.code.data();
  for (SumRun& run : part.runs) {
    run.is_diagonal = run.count >= kShortestDiagonal && run.slots == 0 && !run.is_kept;
    const auto is_next = [](Index row, Index later) { return later == row + 1; };
    const Index* last = code + (run.count - 1) * run.words();
    for (const Index* step = code; run.is_diagonal && step != last; step += run.words()) {
      const Index* next = step + run.words();
      run.is_diagonal = std::equal(step, step + run.values, next, is_next) &&
                        is_next(step[run.values + 1], next[run.values + 1]);
    }
    code = last + run.words();
  }
}

/// A sum takes the slot that was freed last, which is the likeliest to be in the cache.
SumPart encode(const Schedule& schedule, const Share& share, Pacer& pace) {
  struct Sum {
    Index readers = 0;
    Index slot = -1;
    Index turn = 0;  ///< Its place among the share's steps.
  };
  std::vector<Sum> sums(schedule.steps());
  Offset words = 0;
  for (const Index s : share.steps) {
    pace(std::ssize(schedule.step(s)));
    words += std::ssize(schedule.step(s)) + 2;
    for (const Index input : sums_of(schedule, s)) ++sums[input - schedule.cols].readers;
  }
  SumPart part;
  part.code.reserve(words);
  std::vector<Index> idle;
  Offset polled_at = 0;
  for (Index turn = 0; turn < std::ssize(share.steps); ++turn) {
    const Index s = share.steps[turn];
    pace(std::ssize(schedule.step(s)));
    const std::span<const Index> stored = sums_of(schedule, s);
    SumRun step{.count = 1,
                .values = static_cast<Index>(schedule.step(s).size() - stored.size()),
                .slots = static_cast<Index>(stored.size()),
                .is_kept = share.is_read[s],
                .is_written = share.is_written[s],
                .polls = std::ssize(part.code) - polled_at > kWordsPerPoll};
    if (step.polls) polled_at = std::ssize(part.code);
    part.value_reads += step.values;
    part.code.insert(part.code.end(), schedule.step(s).begin(), stored.begin());
    for (const Index input : stored) {
      Sum& sum = sums[input - schedule.cols];
      part.code.push_back(sum.slot);
      if (--sum.readers == 0) idle.push_back(sum.slot);
      // A sum from before the current run is ready for all of it.
      step.is_chained |= turn - sum.turn <= std::min(kBundle - 1, part.runs.back().count);
    }
    if (step.is_kept) {
      if (idle.empty()) idle.push_back(part.slots++);
      sums[s].slot = idle.back();
      sums[s].turn = turn;
      idle.pop_back();
    }
    part.code.insert(part.code.end(), {sums[s].slot, schedule.targets[s]});
    add_to_runs(step, part.runs);
  }
  mark_diagonals(part);
  return part;
}

}  // namespace

std::vector<SumPart> lay_out(const Schedule& schedule, const SumLayout& layout, const Team& team) {
  Pacer pace(team);
  double whole = 0;
  for (Index s = 0; s < schedule.steps(); ++s) {
    whole += cost_of(schedule, s, schedule.targets[s] >= 0);
  }
  std::vector<Share> shares;
  for (Offset count = layout.parts;; count /= 2) {
    shares = best_cut(schedule, count, whole, pace);
    const double allowed =
        layout.can_split_rows ? kMostRepetition / static_cast<double>(count) : kLargestShare;
    if (count == 1 || longest(shares) <= allowed * whole) break;
  }
  std::vector<SumPart> parts;
  for (Share& share : shares) {
    if (layout.window > 0) group_by_shape(schedule, layout.window, share, pace);
    parts.push_back(encode(schedule, share, pace));
  }
  return parts;
}

}  // namespace maskopt::linalg
