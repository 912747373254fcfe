#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <tuple>

#include "blocky/schedules.hpp"

namespace maskopt::blocky {
namespace {

// A step of two inputs takes 20 bytes, and tidying holds three copies and their tables.
constexpr double kBytesPerStep = 80;

/// Runs that all begin at or before the pivot and end at or after it.
struct Group {
  std::vector<Offset> runs;
  Index first = 0;
  Index pivot = 0;
  Index last = 0;
};

/// The fewest pivots, by taking the earliest end each time. With `by_length`, only runs within a
/// factor of four share a pivot, so that many short runs cannot split up the long ones.
std::vector<Group> choose_pivots(const Intervals& spans, bool by_length, Pacer& pace) {
  const auto kind = [&](Offset k) {
    const auto length = static_cast<unsigned>(spans.ends[k] - spans.begins[k]);
    return by_length ? std::countl_zero(length) / 2 : 0;
  };
  std::vector<Offset> order(spans.begins.size());
  std::iota(order.begin(), order.end(), 0);
  pace.sort(order, [&](Offset k) { return std::tuple(kind(k), spans.begins[k], k); });
  std::vector<Group> groups;
  for (const Offset k : order) {
    pace();
    if (groups.empty() || kind(k) != kind(groups.back().runs[0]) ||
        spans.begins[k] >= groups.back().pivot) {
      groups.push_back({{}, spans.begins[k], spans.ends[k], spans.ends[k]});
    }
    Group& group = groups.back();
    group.runs.push_back(k);
    group.pivot = std::min(group.pivot, spans.ends[k]);
    group.last = std::max(group.last, spans.ends[k]);
  }
  for (Group& group : groups) {
    // Runs that begin together are prefix sums alone.
    if (spans.begins[group.runs.back()] == group.first) group.pivot = group.first;
  }
  return groups;
}

Offset total_span(const std::vector<Group>& groups) {
  Offset total = 0;
  for (const Group& group : groups) total += group.last - group.first;
  return total;
}

}  // namespace

Schedule interval_sums(const Runs& mask, const Team& team) {
  Pacer pace(team);
  const Intervals& spans = mask.spans;
  std::vector<Group> groups = choose_pivots(spans, false, pace);
  if (auto other = choose_pivots(spans, true, pace); total_span(other) < total_span(groups)) {
    groups = std::move(other);
  }

  const Offset steps = total_span(groups) + spans.rows + spans.cols;
  require_memory(kBytesPerStep * static_cast<double>(steps), "the schedule");
  Schedule schedule{spans.rows, mask.segments.cols};
  for (Index at = 0; at < spans.cols; ++at) schedule.add_step(mask.segments.row(at));
  const auto segment = [&](Index at) { return schedule.cols + at; };
  const Index zero = schedule.end_step();
  // The sum between the current pivot and each boundary.
  std::vector<Index> reach(spans.cols + 1);
  std::vector<std::array<Index, 2>> halves(mask.count());
  for (const Group& group : groups) {
    pace(group.last - group.first + std::ssize(group.runs));
    reach[group.pivot] = zero;
    for (Index at = group.pivot - 1; at >= group.first; --at) {
      reach[at] = schedule.add_step(std::array{reach[at + 1], segment(at)});
    }
    for (Index at = group.pivot; at < group.last; ++at) {
      reach[at + 1] = schedule.add_step(std::array{reach[at], segment(at)});
    }
    for (const Offset k : group.runs) halves[k] = {reach[spans.begins[k]], reach[spans.ends[k]]};
  }

  // Rows that use the same sums run together, so that few sums are stored at a time.
  std::vector<Index> rows;
  for (Index i = 0; i < spans.rows; ++i) {
    if (spans.row_start[i] < spans.row_start[i + 1]) rows.push_back(i);
  }
  pace.sort(rows, [&](Index i) {
    const Offset k = spans.row_start[i + 1] - 1;
    return std::tuple(spans.begins[k], spans.ends[k], i);
  });
  for (const Index i : rows) {
    for (Offset k = spans.row_start[i]; k < spans.row_start[i + 1]; ++k) {
      schedule.inputs.insert(schedule.inputs.end(), halves[k].begin(), halves[k].end());
    }
    pace(spans.row_start[i + 1] - spans.row_start[i]);
    schedule.end_step(i);
  }
  return tidied(schedule, team);
}

}  // namespace maskopt::blocky
