#include <algorithm>
#include <numeric>
#include <utility>

#include "blocky/schedules.hpp"

namespace maskopt::blocky {
namespace {

constexpr Index kNothing = -1;

/// A table from old inputs to new ones, in which value rows stand for themselves.
std::vector<Index> new_names(const Schedule& schedule) {
  std::vector<Index> names(schedule.cols + schedule.steps(), kNothing);
  std::iota(names.begin(), names.begin() + schedule.cols, 0);
  return names;
}

Schedule empty_like(const Schedule& old) {
  Schedule result{old.rows, old.cols};
  result.inputs.reserve(old.inputs.size());
  result.step_start.reserve(old.step_start.size());
  result.targets.reserve(old.targets.size());
  return result;
}

/// Depth first from each output in turn, which also leaves out what no output needs.
Schedule in_order_of_use(const Schedule& old, Pacer& pace) {
  Schedule result = empty_like(old);
  std::vector<Index> name = new_names(old);
  std::vector<std::pair<Index, std::size_t>> path;
  for (Index root = 0; root < old.steps(); ++root) {
    if (old.targets[root] == Schedule::kNoRow || name[old.cols + root] != kNothing) continue;
    path.emplace_back(root, 0);
    while (!path.empty()) {
      auto& [step, next] = path.back();
      const std::span<const Index> inputs = old.step(step);
      while (next < inputs.size() && name[inputs[next]] != kNothing) ++next;
      if (next < inputs.size()) {
        path.emplace_back(inputs[next] - old.cols, 0);
        continue;
      }
      pace(std::ssize(inputs));
      for (const Index input : inputs) result.inputs.push_back(name[input]);
      name[old.cols + step] = result.end_step(old.targets[step]);
      path.pop_back();
    }
  }
  return result;
}

Schedule without_idle_sums(const Schedule& old, Index pair_uses, Pacer& pace) {
  const std::vector<Index> uses = column_counts(old.view());
  Schedule result = empty_like(old);
  // A dissolved sum has no name.
  std::vector<Index> name = new_names(old);
  const auto is_kept = [&](Index input) { return name[input] != kNothing; };
  std::vector<Index> pending;
  for (Index s = 0; s < old.steps(); ++s) {
    const std::span<const Index> inputs = old.step(s);
    pace(std::ssize(inputs));
    const bool pair = inputs.size() == 2 && std::ranges::all_of(inputs, is_kept);
    if (old.targets[s] == Schedule::kNoRow && uses[old.cols + s] <= (pair ? pair_uses : 1)) {
      continue;
    }
    pending.assign(inputs.rbegin(), inputs.rend());
    while (!pending.empty()) {
      const Index input = pending.back();
      pending.pop_back();
      if (is_kept(input)) {
        result.inputs.push_back(name[input]);
      } else {
        const std::span<const Index> parts = old.step(input - old.cols);
        pending.insert(pending.end(), parts.rbegin(), parts.rend());
      }
    }
    name[old.cols + s] = result.end_step(old.targets[s]);
  }
  return result;
}

}  // namespace

Schedule without_copies(const Schedule& schedule, const Team& team) {
  Pacer pace(team);
  Schedule result = empty_like(schedule);
  std::vector<Index> name = new_names(schedule);
  std::vector<Index> inputs;
  for (Index s = 0; s < schedule.steps(); ++s) {
    pace(std::ssize(schedule.step(s)));
    inputs.clear();
    for (const Index input : schedule.step(s)) {
      if (name[input] != kNothing) inputs.push_back(name[input]);
    }
    if (inputs.empty()) continue;
    const Index target = schedule.targets[s];
    name[schedule.cols + s] = inputs.size() > 1 ? result.add_step(inputs, target) : inputs[0];
    if (inputs.size() > 1 || target == Schedule::kNoRow) continue;
    const Index source = inputs[0] - result.cols;
    if (source >= 0 && result.targets[source] == Schedule::kNoRow) {
      result.targets[source] = target;
    } else {
      result.add_step(inputs, target);
    }
  }
  return result;
}

Schedule tidied(const Schedule& schedule, const Team& team, Index pair_uses) {
  Pacer pace(team);
  const Schedule ordered = without_copies(in_order_of_use(schedule, pace), team);
  return without_idle_sums(ordered, pair_uses, pace);
}

Schedule reversed(const Schedule& schedule, const Team& team) {
  Pacer pace(team);
  const Index steps = schedule.steps();
  const Pattern readers = transposed(schedule.view(), team);
  Schedule result{schedule.cols, schedule.rows};
  std::vector<Index> name(steps);
  std::vector<bool> done(schedule.cols);
  const auto gather = [&](Index input, Index target) {
    pace(std::ssize(readers.row(input)));
    for (const Index reader : readers.row(input)) result.inputs.push_back(name[reader]);
    return result.end_step(target);
  };
  for (Index s = steps - 1; s >= 0; --s) {
    if (schedule.targets[s] != Schedule::kNoRow) result.inputs.push_back(schedule.targets[s]);
    name[s] = gather(schedule.cols + s, Schedule::kNoRow);
    pace(std::ssize(schedule.step(s)));
    // A column is summed as soon as it can be, so that its parts need not be kept.
    for (const Index input : schedule.step(s)) {
      if (input >= schedule.cols || readers.row(input).front() != s || done[input]) continue;
      gather(input, input);
      done[input] = true;
    }
  }
  return without_copies(result, team);
}

}  // namespace maskopt::blocky
