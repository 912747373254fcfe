#include "transport/edges.hpp"

#include <algorithm>
#include <numeric>

#include "maskopt/linalg/random.hpp"

namespace maskopt::transporting {

void Edges::add_row(std::span<Edge> row) {
  std::ranges::sort(row, {}, &Edge::column);
  for (const Edge& edge : row) add(edge);
  end_row();
}

void Edges::reserve(Offset edges) {
  pattern.columns.reserve(edges);
  cost.reserve(edges);
  mass.reserve(edges);
}

Edges build_edges(const linalg::Blocks& blocks, Index cols, const Team& team,
                  const std::function<void(Index, Index, Edges&)>& fill) {
  std::vector<Edges> parts(blocks.count, Edges(cols));
  team.run(blocks.count, [&](int b) { fill(blocks.begin(b), blocks.end(b), parts[b]); });
  if (parts.size() == 1) return std::move(parts[0]);
  Edges all(cols);
  Offset size = 0;
  for (const Edges& part : parts) size += part.size();
  all.reserve(size);
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  for (Edges& part : parts) {
    for (Index i = 0; i < part.rows(); ++i) {
      all.pattern.row_start.push_back(all.size() + part.end(i));
    }
    append(all.pattern.columns, part.pattern.columns);
    append(all.cost, part.cost);
    append(all.mass, part.mass);
    part = Edges();
  }
  all.pattern.rows = blocks.rows;
  return all;
}

Edges sort_edges(Index rows, Index cols, std::span<const std::pair<Index, Edge>> list) {
  std::vector<Offset> next(rows + 1);
  for (const auto& [row, edge] : list) ++next[row + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Edge> by_row(list.size());
  for (const auto& [row, edge] : list) by_row[next[row]++] = edge;
  Edges edges(cols);
  edges.reserve(std::ssize(list));
  for (Index i = 0; i < rows; ++i) {
    edges.add_row(std::span(by_row).subspan(edges.size(), next[i] - edges.size()));
  }
  return edges;
}

Edges unite(const Edges& first, const Edges& second) {
  Edges both(first.pattern.cols);
  both.reserve(first.size() + second.size());
  const auto& columns = second.pattern.columns;
  for (Index i = 0; i < first.rows(); ++i) {
    Offset other = second.begin(i);
    for (Offset e = first.begin(i); e < first.end(i); ++e) {
      const Edge edge = first[e];
      for (; other < second.end(i) && columns[other] <= edge.column; ++other) {
        if (columns[other] < edge.column) both.add(second[other]);
      }
      both.add(edge);
    }
    while (other < second.end(i)) both.add(second[other++]);
    both.end_row();
  }
  return both;
}

double typical(std::span<const double> numbers) {
  constexpr std::size_t kSample = 1024;
  std::vector<double> sample;
  for (std::size_t k = 0; k < std::min(kSample, numbers.size()); ++k) {
    const double x = numbers[numbers.size() <= kSample ? k : linalg::scramble(k) % numbers.size()];
    if (x > 0 && x < kInfinity) sample.push_back(x);
  }
  if (sample.empty()) return 0;
  const auto middle = sample.begin() + (std::ssize(sample) - 1) / 2;
  std::nth_element(sample.begin(), middle, sample.end());
  return *middle;
}

}  // namespace maskopt::transporting
