#include "maskopt/graph/hall.hpp"

#include <boost/graph/boykov_kolmogorov_max_flow.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <numeric>
#include <utility>

namespace maskopt::graph {

HallSet hall_set(const PatternView& pattern, std::span<const std::int64_t> supply,
                 std::span<const std::int64_t> demand) {
  using Graph = boost::compressed_sparse_row_graph<boost::directedS>;
  using Arc = Graph::edge_descriptor;
  constexpr std::int64_t kUnlimited = std::int64_t{1} << 62;
  const std::size_t source = pattern.rows + pattern.cols;
  const std::size_t sink = source + 1;
  const auto for_each_arc = [&](const auto& visit) {
    for (Index i = 0; i < pattern.rows; ++i) {
      visit(source, i, supply[i]);
      for (const Index j : pattern.row(i)) visit(i, pattern.rows + j, kUnlimited);
    }
    for (Index j = 0; j < pattern.cols; ++j) visit(pattern.rows + j, sink, demand[j]);
  };

  std::vector<std::size_t> next(sink + 2);
  for_each_arc([&](std::size_t tail, std::size_t head, std::int64_t /*units*/) {
    ++next[tail + 1];
    ++next[head + 1];
  });
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<std::pair<std::size_t, std::size_t>> ends(next.back());
  std::vector<std::int64_t> capacity(ends.size());
  std::vector<Arc> reverse(ends.size());
  for_each_arc([&](std::size_t tail, std::size_t head, std::int64_t units) {
    const std::size_t out = next[tail]++;
    const std::size_t back = next[head]++;
    ends[out] = {tail, head};
    ends[back] = {head, tail};
    capacity[out] = units;
    reverse[out] = Arc(head, back);
    reverse[back] = Arc(tail, out);
  });

  Graph graph(boost::edges_are_sorted, ends.begin(), ends.end(), sink + 1);
  const auto by_arc = [&](auto& list) {
    return boost::make_iterator_property_map(list.begin(), get(boost::edge_index, graph));
  };
  std::vector<std::int64_t> residual(ends.size());
  std::vector<boost::default_color_type> side(sink + 1);
  const auto node_index = get(boost::vertex_index, graph);
  const std::int64_t moved = boost::boykov_kolmogorov_max_flow(
      graph, by_arc(capacity), by_arc(residual), by_arc(reverse),
      boost::make_iterator_property_map(side.begin(), node_index), node_index, source, sink);

  HallSet set{std::accumulate(supply.begin(), supply.end(), -moved), {}, {}};
  for (Index i = 0; i < pattern.rows; ++i) {
    if (side[i] == boost::black_color) set.rows.push_back(i);
  }
  for (Index j = 0; j < pattern.cols; ++j) {
    if (side[pattern.rows + j] == boost::black_color) set.columns.push_back(j);
  }
  return set;
}

}  // namespace maskopt::graph
