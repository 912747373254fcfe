// `verify` for `regular` and `partition`: plain counting, which shares nothing with their methods.
#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "mask_commands.hpp"
#include "maskopt/io/hypergraphs.hpp"
#include "verdict.hpp"

namespace maskopt::cli {
namespace {

Report verdict(const std::string& fault) {
  return fault.empty() ? Report{{"status", "optimal"}} : invalid(fault);
}

/// Empty if the degrees differ by at most 1.
std::string find_uneven(const std::vector<Offset>& degrees, const char* noun) {
  if (degrees.empty()) return {};
  const auto [least, most] = std::ranges::minmax_element(degrees);
  if (*most - *least <= 1) return {};
  return fmt::format("{0} {1} occurs {2} times, but {0} {3} occurs {4} times", noun,
                     most - degrees.begin(), *most, least - degrees.begin(), *least);
}

std::string find_fault(const Pattern& mask, const RegularOptions& asked) {
  if (mask.rows != asked.heads * asked.rows || mask.cols != asked.cols) {
    return fmt::format("the mask is {} x {}, but should be {} x {}", mask.rows, mask.cols,
                       asked.heads * asked.rows, asked.cols);
  }
  std::vector<Offset> total(mask.cols);
  for (Index head = 0, i = 0; head < asked.heads; ++head) {
    std::vector<Offset> loads(mask.cols);
    for (; i < (head + 1) * asked.rows; ++i) {
      if (std::ssize(mask.row(i)) != asked.width) {
        return fmt::format("row {} has {} keys, not {}", i, mask.row(i).size(), asked.width);
      }
      for (const Index key : mask.row(i)) {
        ++loads[key];
        ++total[key];
      }
    }
    const std::string fault = find_uneven(loads, "key");
    if (!fault.empty()) return fmt::format("in head {}, {}", head, fault);
  }
  const std::string fault = find_uneven(total, "key");
  return fault.empty() ? fault : "over all heads, " + fault;
}

/// A partition's lists, with each edge's points put in order.
struct Edges {
  Index width;
  std::vector<Index> points;
  std::span<const Index> classes;

  [[nodiscard]] std::span<const Index> operator[](Offset edge) const {
    return std::span(points).subspan(edge * width, width);
  }
};

std::string find_malformed(Edges& edges, const PartitionOptions& asked) {
  std::vector<std::int64_t> sizes(asked.sizes.size());
  for (Offset e = 0; e < std::ssize(edges.classes); ++e) {
    const auto edge = std::span(edges.points).subspan(e * edges.width, edges.width);
    std::ranges::sort(edge);
    const auto outside = [&](Index point) { return point < 0 || point >= asked.points; };
    if (std::ranges::any_of(edge, outside) || std::ranges::adjacent_find(edge) != edge.end()) {
      return fmt::format("edge {} is not a set of points from 0 to {}", e, asked.points - 1);
    }
    const Index k = edges.classes[e];
    if (k < 0 || k >= std::ssize(sizes)) {
      return fmt::format("edge {} has class {}, but there are {} classes", e, k, sizes.size());
    }
    ++sizes[k];
  }
  const auto [has, wants] = std::ranges::mismatch(sizes, asked.sizes);
  if (has == sizes.end()) return {};
  return fmt::format("class {} has {} edges, not {}", has - sizes.begin(), *has, *wants);
}

/// The count is right, so if no subset occurs too often then each occurs exactly often enough.
std::string find_surplus(const Edges& edges, std::int64_t copies) {
  std::vector<Index> order = indices(0, static_cast<Index>(edges.classes.size()));
  std::ranges::sort(order, [&](Index first, Index second) {
    return std::ranges::lexicographical_compare(edges[first], edges[second]);
  });
  for (Offset at = copies; at < std::ssize(order); ++at) {
    if (!std::ranges::equal(edges[order[at]], edges[order[at - copies]])) continue;
    return fmt::format("the edge ({}) occurs more than {} times", fmt::join(edges[order[at]], ", "),
                       copies);
  }
  return {};
}

/// Degrees are even if none exceeds the ceiling of their mean and as many reach it as must. So only
/// the points of a class's own edges are looked at.
std::string find_irregular(const Edges& edges, const PartitionOptions& asked) {
  std::vector<Index> order = indices(0, static_cast<Index>(edges.classes.size()));
  std::ranges::stable_sort(order, {}, [&](Index edge) { return edges.classes[edge]; });
  std::vector<Offset> degrees(edges.points.empty() ? 0 : asked.points);
  std::span<const Index> rest = order;
  for (std::size_t k = 0; k < asked.sizes.size() && !degrees.empty(); ++k) {
    const auto members = rest.first(asked.sizes[k]);
    rest = rest.subspan(members.size());
    const auto [floor, ceilings] = std::div(asked.sizes[k] * edges.width, asked.points);
    Offset above_floor = 0;
    Offset most = 0;
    for (const Index edge : members) {
      for (const Index point : edges[edge]) {
        most = std::max(most, ++degrees[point]);
        above_floor += degrees[point] > floor ? 1 : 0;
      }
    }
    if (most > floor + 1 || above_floor != ceilings) {
      return fmt::format("in class {}, {}", k, find_uneven(degrees, "point"));
    }
    for (const Index edge : members) {
      for (const Index point : edges[edge]) degrees[point] = 0;
    }
  }
  return {};
}

std::string find_fault(const io::PartitionLists& lists, const PartitionOptions& asked) {
  if (lists.width != asked.width) {
    return fmt::format("its edges have {} points, not {}", lists.width, asked.width);
  }
  Edges edges{lists.width, {lists.edges.begin(), lists.edges.end()}, lists.classes};
  std::string fault = find_malformed(edges, asked);
  if (fault.empty()) fault = find_surplus(edges, asked.copies);
  return fault.empty() ? find_irregular(edges, asked) : fault;
}

}  // namespace

Exit run(const VerifyRegularCommand& command, const CommonFlags& common) {
  const RegularOptions asked = command.problem.options();
  const Pattern mask =
      io::read_mask_batch(command.result, asked.heads * asked.rows, asked.cols, common.read).mask;
  return announce_verdict(command.result, common, [&] { return verdict(find_fault(mask, asked)); });
}

Exit run(const VerifyPartitionCommand& command, const CommonFlags& common) {
  const PartitionOptions asked = command.problem.options(common.read);
  const io::PartitionLists lists = io::read_partition(command.result, common.read);
  return announce_verdict(command.result, common,
                          [&] { return verdict(find_fault(lists, asked)); });
}

}  // namespace maskopt::cli
