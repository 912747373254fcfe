#include <algorithm>
#include <numeric>

#include "hypergraph/limits.hpp"
#include "hypergraph/point_flow.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/solvers/hypergraph.hpp"
#include "monitor.hpp"

namespace maskopt {
namespace {

// With more points than this, a row of the trace sums several.
constexpr Index kMostTraceRows = 1024;
// Besides its points, an edge has its class in the flow and in the result, and a share of the runs.
constexpr double kNumbersPerEdge = 3;
constexpr __int128_t kUncounted = std::numeric_limits<std::int64_t>::max();

std::string count_text(__int128_t count) {
  return count < kUncounted ? std::to_string(static_cast<std::int64_t>(count)) : "over 9e18";
}

/// copies × C(points, width), or kUncounted if that is less.
__int128_t count_edges(const PartitionOptions& options) {
  __int128_t count = options.copies;
  const std::int64_t factors = std::min(options.width, options.points - options.width);
  for (std::int64_t k = 0; k < factors && count > 0 && count < kUncounted; ++k) {
    count = count * (options.points - k) / (k + 1);
  }
  return std::min(count, kUncounted);
}

/// Joins neighbouring classes while together they are no larger than a matching, whose every part
/// is almost regular. That leaves about as many classes as there are edges through one point, at
/// most.
std::vector<Index> join_small_classes(std::span<const std::int64_t> sizes, Index matching) {
  std::vector<Index> joined{0};
  for (const std::int64_t size : sizes) {
    if (size > 0 && joined.back() > 0 && joined.back() + size > matching) joined.push_back(0);
    joined.back() += static_cast<Index>(size);
  }
  return joined;
}

void add_points(hypergraph::PointFlow& flow, Index points, Log& log) {
  const Index stride = (points - 1) / kMostTraceRows + 1;
  double edges = 0;
  double moves = 0;
  for (Index added = 1; added <= points; ++added) {
    const auto effort = flow.add_point();
    edges += static_cast<double>(effort.edges);
    moves += static_cast<double>(effort.moves);
    if (added % stride != 0 && added != points) continue;
    log.record("adding points", 1.0 * added / points,
               {1.0 * added, std::exchange(edges, 0), std::exchange(moves, 0)});
  }
}

/// Steps to the next subset in lexicographic order. The last stays as it is.
void next_subset(std::span<Index> subset, Index points) {
  const auto width = static_cast<Index>(subset.size());
  Index at = width - 1;
  while (at >= 0 && subset[at] == points - width + at) --at;
  if (at >= 0) std::iota(subset.begin() + at, subset.end(), subset[at] + 1);
}

/// Lists the subsets of `chosen` points, or their complements, class by class.
std::vector<Index> list_edges(const PartitionOptions& options, Index chosen,
                              std::span<const Index> class_of, std::vector<Index> sizes,
                              const linalg::Team& team) {
  const auto points = static_cast<Index>(options.points);
  std::vector<Index>& next_row = sizes;
  std::exclusive_scan(sizes.begin(), sizes.end(), next_row.begin(), 0);
  linalg::Pacer pace(team);
  std::vector<Index> edges;
  pace.grow(edges, std::ssize(class_of) * options.width);
  const std::vector<Index> all = indices(0, chosen == options.width ? 0 : points);
  std::vector<Index> subset = indices(0, chosen);
  Offset copy = 0;
  for (const Index k : class_of) {
    const auto row = edges.begin() + next_row[k]++ * options.width;
    if (chosen == options.width) {
      std::ranges::copy(subset, row);
    } else {
      std::ranges::set_difference(all, subset, row);
    }
    if (++copy == options.copies) {
      copy = 0;
      next_subset(subset, points);
    }
    pace(options.width);
  }
  return edges;
}

std::vector<Index> find_edges(const PartitionOptions& options, const linalg::Team& team, Log& log) {
  const auto points = static_cast<Index>(options.points);
  // A class is almost regular exactly when the complements of its edges are.
  const auto chosen = static_cast<Index>(std::min(options.width, points - options.width));
  std::vector<Index> sizes = join_small_classes(options.sizes, points / std::max(chosen, 1));
  hypergraph::PointFlow flow(points, chosen, sizes, team);
  if (chosen > 0) add_points(flow, points, log);
  return list_edges(options, chosen, flow.classes(), std::move(sizes), team);
}

}  // namespace

Index check_partition(const PartitionOptions& options) {
  using hypergraph::check_range;
  check_range("points", options.points, kMostPartitionEntries);
  check_range("width", options.width, options.points, ", the number of points");
  check_range("copies", options.copies, kMostPartitionEntries);
  check_range("the number of classes", std::ssize(options.sizes), kMostPartitionEntries);
  const __int128_t count = count_edges(options);
  const std::string edges = std::to_string(options.copies) + " x C(" +
                            std::to_string(options.points) + ", " + std::to_string(options.width) +
                            ") = " + count_text(count) + " edges";
  const std::int64_t most = kMostPartitionEntries / std::max<std::int64_t>(options.width, 1);
  if (count > most) {
    throw std::invalid_argument("there are " + edges + ", but the limit at this width is " +
                                std::to_string(most));
  }
  __int128_t sum = 0;
  for (std::size_t k = 0; k < options.sizes.size(); ++k) {
    if (options.sizes[k] < 0) check_range("size " + std::to_string(k), options.sizes[k], count);
    sum += options.sizes[k];
  }
  if (sum != count) {
    throw std::invalid_argument("the sizes sum to " + count_text(sum) + ", but there are " + edges);
  }
  return static_cast<Index>(count);
}

PartitionResult partition(const PartitionOptions& options) {
  Monitor monitor(options, 1);
  const Index count = check_partition(options);
  require_memory(count * (static_cast<double>(options.width) + kNumbersPerEdge) * sizeof(Index),
                 "the partition");
  PartitionResult result;
  Log log(monitor, 0);
  try {
    monitor.for_each_item(0, [&](Index /*item*/, const linalg::Team& team) {
      if (count > 0) result.edges = find_edges(options, team, log);
    });
    result.classes.reserve(count);
    for (Index k = 0; k < std::ssize(options.sizes); ++k) {
      result.classes.insert(result.classes.end(), options.sizes[k], k);
    }
  } catch (const Interrupted& interruption) {
    result.status = interruption.status;
  }
  result.trace = {{"points", "edges", "moves"}, std::move(log.rows())};
  result.seconds = monitor.seconds();
  return result;
}

}  // namespace maskopt
