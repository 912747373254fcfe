#include "sum_code.hpp"

#include <algorithm>
#include <utility>

#include "maskopt/linalg/pacer.hpp"

namespace maskopt::linalg {
namespace {

// A value that is rounded more often than this on its way to an output can leave a relative error
// of 1e-5 in float32, as when equal numbers are added up. Deeper schedules sum in float64.
constexpr Index kDeepest = 512;
// A longer step is summed in pieces of half this length. They run side by side, and a graph's few
// hubs then do not make the whole schedule deep.
constexpr Offset kLongestStep = 256;

Schedule in_pieces(Schedule old, Pacer& pace) {
  const auto is_long = [](Offset begin, Offset end) { return end - begin > kLongestStep; };
  if (std::ranges::adjacent_find(old.step_start, is_long) == old.step_start.end()) return old;
  Schedule schedule{old.rows, old.cols};
  std::vector<Index> name = indices(0, old.cols);
  std::vector<Index> inputs;
  for (Index s = 0; s < old.steps(); ++s) {
    pace(std::ssize(old.step(s)));
    inputs.clear();
    for (const Index input : old.step(s)) inputs.push_back(name[input]);
    std::span<const Index> left = inputs;
    while (std::ssize(left) > kLongestStep) {
      const std::size_t done = inputs.size() - left.size() + kLongestStep / 2;
      inputs.push_back(schedule.add_step(left.first(kLongestStep / 2)));
      left = std::span(inputs).subspan(done);
    }
    name.push_back(schedule.add_step(left, old.targets[s]));
  }
  return schedule;
}

void add_empty_rows(Schedule& schedule) {
  std::vector<bool> written(schedule.rows);
  for (const Index row : schedule.targets) {
    if (row != Schedule::kNoRow) written[row] = true;
  }
  for (Index row = 0; row < schedule.rows; ++row) {
    if (!written[row]) schedule.end_step(row);
  }
}

/// Puts each step's values first, and last the sum that has been rounded most. Returns the most
/// times that a value is rounded.
Index order_inputs(Schedule& schedule, Pacer& pace) {
  std::vector<Index> depth(schedule.cols + schedule.steps(), -1);
  Index deepest = 0;
  for (Index s = 0; s < schedule.steps(); ++s) {
    pace(std::ssize(schedule.step(s)));
    const auto first = schedule.inputs.begin() + schedule.step_start[s];
    const auto last = schedule.inputs.begin() + schedule.step_start[s + 1];
    const auto sums =
        std::partition(first, last, [&](Index input) { return input < schedule.cols; });
    if (sums != last) {
      const auto deepest_sum =
          std::ranges::max_element(sums, last, {}, [&](Index sum) { return depth[sum]; });
      std::rotate(deepest_sum, deepest_sum + 1, last);
    }
    auto own = static_cast<Index>(sums - first);
    for (const Index sum : std::span(sums, last)) own = std::max(own, depth[sum]) + 1;
    deepest = std::max(deepest, depth[schedule.cols + s] = own);
  }
  return deepest;
}

std::vector<double> product_with_ones(const Schedule& schedule, Pacer& pace) {
  std::vector<double> sums(schedule.cols, 1);
  std::vector<double> of_rows(schedule.rows);
  for (Index s = 0; s < schedule.steps(); ++s) {
    pace(std::ssize(schedule.step(s)));
    double sum = 0;
    for (const Index input : schedule.step(s)) sum += sums[input];
    sums.push_back(sum);
    if (schedule.targets[s] != Schedule::kNoRow) of_rows[schedule.targets[s]] = sum;
  }
  return of_rows;
}

}  // namespace

SumCode::SumCode(Schedule schedule, const Team& team) {
  Pacer pace(team);
  schedule_ = in_pieces(std::move(schedule), pace);
  add_empty_rows(schedule_);
  is_deep_ = order_inputs(schedule_, pace) > kDeepest;
  row_sums_ = product_with_ones(schedule_, pace);
}

}  // namespace maskopt::linalg
