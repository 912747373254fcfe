#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "maskopt/linalg/schedule.hpp"
#include "sum_kernel.hpp"

namespace maskopt::linalg {
namespace {

// A value that is rounded more often than this on its way to an output can leave a relative error
// of 1e-5 in float32, as when equal numbers are added up. Deeper schedules sum in float64.
constexpr Index kDeepest = 512;
// Threads that split each row lose about this factor, since each decodes every step and fetches
// its neighbour's cache lines. Up to it, they rather take whole rows and repeat some sums.
constexpr double kMostRepetition = 1.35;
// Threads that do split a row take whole pairs of cache lines, which processors fetch together.
constexpr Offset kStripBytes = 128;
// Wider strips than this would push the stored sums out of the cache.
constexpr Offset kWidestStripBytes = 2048;

Offset divide_up(Offset count, Offset by) { return (count + by - 1) / by; }

/// The code for some of the outputs, with every sum that they need.
struct Part {
  std::vector<Index> code;
  Index slots = 0;
  Index depth = 0;
  Offset work = 0;
};

/// The part for the outputs of the steps from `first` up to `last`.
Part encode(const Schedule& schedule, Index first, Index last) {
  const auto target = [&](Index s) { return s >= first ? schedule.targets[s] : Schedule::kNoRow; };
  std::vector<Index> last_reader(last, -1);
  const auto is_needed = [&](Index s) { return target(s) >= 0 || last_reader[s] >= 0; };
  for (Index s = last - 1; s >= 0; --s) {
    if (!is_needed(s)) continue;
    for (const Index input : schedule.step(s)) {
      const Index sum = input - schedule.cols;
      if (sum >= 0) last_reader[sum] = std::max(last_reader[sum], s);
    }
  }

  Part part;
  std::vector<Index>& code = part.code;
  std::vector<Index> slot_of(last, -1);
  std::vector<Index> depth(last);
  std::vector<Index> idle;
  std::vector<Index> sums;
  for (Index s = 0; s < last; ++s) {
    if (!is_needed(s)) continue;
    const Offset header = std::ssize(code);
    code.insert(code.end(), {0, 0, -1, target(s)});
    sums.clear();
    for (const Index input : schedule.step(s)) {
      input < schedule.cols ? code.push_back(input) : sums.push_back(input - schedule.cols);
    }
    depth[s] = code[header] = static_cast<Index>(std::ssize(code) - header - kStepHeader);
    code[header + 1] = static_cast<Index>(sums.size());
    // The sum that has been rounded most is added last.
    std::ranges::sort(sums, {}, [&](Index sum) { return std::pair(depth[sum], sum); });
    for (const Index sum : sums) {
      code.push_back(slot_of[sum]);
      depth[s] = std::max(depth[s], depth[sum]) + 1;
      if (last_reader[sum] != s) continue;
      idle.push_back(slot_of[sum]);
      last_reader[sum] = -1;
    }
    part.depth = std::max(part.depth, depth[s]);
    part.work += std::ssize(schedule.step(s)) + 1;
    if (last_reader[s] < 0) continue;
    if (idle.empty()) idle.push_back(part.slots++);
    code[header + 2] = slot_of[s] = idle.back();
    idle.pop_back();
  }
  return part;
}

/// Parts for equal shares of the steps' work, to which later ones add the sums that they repeat.
std::vector<Part> divide(const Schedule& schedule, Offset count) {
  const Offset work = schedule.reads() + schedule.steps();
  std::vector<Part> parts;
  for (Index last = 0; std::ssize(parts) < count;) {
    const Index first = last;
    while (schedule.step_start[last] + last < work * (std::ssize(parts) + 1) / count) ++last;
    parts.push_back(encode(schedule, first, last));
  }
  return parts;
}

}  // namespace

class SumProgram::State {
 public:
  explicit State(Schedule steps) : schedule(std::move(steps)) {
    std::vector<bool> written(schedule.rows);
    for (const Index row : schedule.targets) {
      if (row != Schedule::kNoRow) written[row] = true;
    }
    for (Index row = 0; row < schedule.rows; ++row) {
      if (!written[row]) schedule.end_step(row);
    }
    whole = divide(schedule, 1);
  }

  /// At most `wanted` parts that need nothing from one another: as many as repeat little work.
  const std::vector<Part>& parts(Offset wanted) {
    const std::scoped_lock lock(mutex_);
    for (Offset count = wanted; count > 1; count /= 2) {
      const auto [place, is_new] = divided_.try_emplace(count);
      if (is_new) {
        std::vector<Part> parts = divide(schedule, count);
        const Offset longest = std::ranges::max_element(parts, {}, &Part::work)->work;
        const double allowed = kMostRepetition * static_cast<double>(whole[0].work);
        if (static_cast<double>(longest * count) <= allowed) place->second = std::move(parts);
      }
      if (!place->second.empty()) return place->second;
    }
    return whole;
  }

  Schedule schedule;
  std::vector<Part> whole;

 private:
  std::mutex mutex_;
  /// By their number. Empty where so many would repeat too much.
  std::map<Offset, std::vector<Part>> divided_;
};

SumProgram::SumProgram(Schedule schedule) : state_(std::make_shared<State>(std::move(schedule))) {}

Offset SumProgram::work() const { return state_->whole[0].work; }

template <class Real>
void SumProgram::run(const Real* values, Real* out, Offset items, Offset width,
                     const Team& team) const {
  if (items == 0 || width == 0) return;
  const Schedule& schedule = state_->schedule;
  const Part& whole = state_->whole[0];
  // Threads take items first, then parts, and last strips of the rows.
  const std::vector<Part>& parts = state_->parts(divide_up(team.threads(), items));
  const Offset count = std::ssize(parts);
  constexpr Offset kUnit = kStripBytes / sizeof(Real);
  Offset strip = kUnit * divide_up(width, kUnit * divide_up(team.threads(), items * count));
  if (whole.slots > 0) strip = std::min<Offset>(strip, kWidestStripBytes / sizeof(Real));
  const Offset strips = divide_up(width, strip);
  const Offset tasks = items * strips * count;
  if (tasks > std::numeric_limits<int>::max()) throw std::invalid_argument("too many values");
  team.run(static_cast<int>(tasks), [&](int task) {
    const Part& part = parts[task % count];
    const Offset column = task / count % strips * strip;
    const Offset item = task / count / strips;
    run_steps(SumTask<Real>{.code = part.code,
                            .slots = part.slots,
                            .deep = whole.depth > kDeepest,
                            .values = values + item * schedule.cols * width + column,
                            .out = out + item * schedule.rows * width + column,
                            .stride = width,
                            .width = std::min(strip, width - column)});
  });
}

template void SumProgram::run(const float*, float*, Offset, Offset, const Team&) const;
template void SumProgram::run(const double*, double*, Offset, Offset, const Team&) const;

}  // namespace maskopt::linalg
