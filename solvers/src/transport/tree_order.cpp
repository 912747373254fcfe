#include "transport/tree_order.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace maskopt::transporting {
namespace {

/// A vector's place along the line that splits its cell, and its number.
using Placed = std::pair<double, Index>;

void place_on_longest_axis(const Table& vectors, std::span<Placed> cell) {
  Index axis = 0;
  double longest = -1;
  for (Index k = 0; k < vectors.cols(); ++k) {
    double low = kInfinity;
    double high = -kInfinity;
    for (const Placed& member : cell) {
      low = std::min(low, vectors(member.second, k));
      high = std::max(high, vectors(member.second, k));
    }
    if (high - low > longest) axis = k;
    longest = std::max(longest, high - low);
  }
  for (auto& [place, i] : cell) place = vectors(i, axis);
}

/// No single coordinate of an embedding says much, so its cell is split along its main direction.
void place_on_main_direction(const Table& vectors, std::span<Placed> cell) {
  // A direction of nearly the largest variance serves as well as the best.
  constexpr int kPowerIterations = 2;
  Eigen::RowVectorXd centre = Eigen::RowVectorXd::Zero(vectors.cols());
  for (const auto& [place, i] : cell) centre += vectors.row(i);
  centre /= static_cast<double>(cell.size());
  Eigen::RowVectorXd direction = (vectors.row(cell[0].second) - centre).stableNormalized();
  Eigen::RowVectorXd next(vectors.cols());
  for (int step = 0; step <= kPowerIterations; ++step) {
    next.setZero();
    for (auto& [place, i] : cell) {
      place = (vectors.row(i) - centre).dot(direction);
      next += place * (vectors.row(i) - centre);
    }
    if (next.allFinite()) direction = next.stableNormalized();
  }
}

void split(const Table& vectors, std::span<Placed> cell, const Team& team) {
  constexpr std::size_t kWorthPolling = 1024;
  if (cell.size() <= 2) return;
  if (cell.size() >= kWorthPolling) team.poll();
  if (vectors.cols() <= kTreeDimensions) {
    place_on_longest_axis(vectors, cell);
  } else {
    place_on_main_direction(vectors, cell);
  }
  const std::size_t half = std::bit_ceil(cell.size()) / 2;
  std::ranges::nth_element(cell, cell.begin() + static_cast<Offset>(half));
  split(vectors, cell.first(half), team);
  split(vectors, cell.subspan(half), team);
}

}  // namespace

std::vector<Index> tree_order(const Table& vectors, std::vector<Index> members, const Team& team) {
  std::vector<Placed> cell(members.size());
  std::ranges::transform(members, cell.begin(), [](Index i) { return Placed{0, i}; });
  split(vectors, cell, team);
  std::ranges::transform(cell, members.begin(), &Placed::second);
  return members;
}

}  // namespace maskopt::transporting
