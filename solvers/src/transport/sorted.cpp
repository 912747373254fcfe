#include "transport/sorted.hpp"

#include <algorithm>

#include "maskopt/linalg/random.hpp"

namespace maskopt::transporting {
namespace {

// So many random crossings are tried. Costs without an order fail one in two.
constexpr int kCrossings = 64;
// The rounding of float32 costs, for the four of a crossing together.
constexpr double kNoise = 0x1p-22;

std::vector<Index> order_by(const VectorXd& keys) {
  std::vector<std::pair<double, Index>> placed(keys.size());
  for (Index k = 0; k < keys.size(); ++k) placed[k] = {keys[k], k};
  std::ranges::sort(placed);
  std::vector<Index> order(keys.size());
  std::ranges::transform(placed, order.begin(), &std::pair<double, Index>::second);
  return order;
}

struct Staircase {
  std::vector<Lot> lots;
  Duals duals;
};

/// The north-west corner rule, in the order of the keys.
template <class Cost>
Staircase descend(const Duals& keys, const Masses& masses, const Cost& cost) {
  const std::vector<Index> rows = order_by(keys.f);
  const std::vector<Index> cols = order_by(keys.g);
  const Units units(masses);
  Staircase stairs{{}, keys};
  auto row = rows.begin();
  auto col = cols.begin();
  std::int64_t supply = units.source[*row];
  std::int64_t demand = units.target[*col];
  long double g = 0;
  while (true) {
    const double here = cost(*row, *col);
    stairs.duals.f[*row] = static_cast<double>(here - g);
    stairs.duals.g[*col] = static_cast<double>(g);
    const std::int64_t moved = std::min(supply, demand);
    // Less than this is what the rounding of the masses so far has left over.
    const auto dust = static_cast<std::int64_t>(
        kLeftOver * static_cast<double>(std::min(units.source[*row], units.target[*col])));
    if (moved > dust) {
      stairs.lots.push_back({*row, *col, units.mass(moved)});
    }
    supply -= moved;
    demand -= moved;
    const bool last_row = row + 1 == rows.end();
    const bool last_col = col + 1 == cols.end();
    if (last_row && last_col) return stairs;
    const bool down = !last_row && (supply == 0 || last_col);
    const bool right = !last_col && (demand == 0 || last_row);
    // A step past a corner may go either way round, and the mean keeps clear of both limits.
    if (right) {
      const long double across = cost(*row, col[1]) - here;
      g += down ? (across + (cost(row[1], col[1]) - cost(row[1], *col))) / 2 : across;
      demand = units.target[*++col];
    }
    if (down) supply = units.source[*++row];
  }
}

/// Places along the order: the differences between two far columns, and between two far rows.
/// They are found from one row's largest cost if `far` is 1, and from its least if it is -1.
Duals find_keys(const HeldRows& rows, double far) {
  const auto row = [&](Index i) -> VectorXd {
    return VectorXd::NullaryExpr(rows.cols(), [&](Eigen::Index j) { return rows.cost(i, j); });
  };
  const auto column = [&](Index j) -> VectorXd {
    return VectorXd::NullaryExpr(rows.rows(), [&](Eigen::Index i) { return rows.cost(i, j); });
  };
  const auto largest = [](const VectorXd& values) {
    return static_cast<Index>(std::ranges::max_element(values) - values.begin());
  };
  const Index last_column = largest(far * row(rows.rows() / 3));
  const VectorXd to_last = column(last_column);
  const VectorXd from_first = row(largest(far * to_last));
  const VectorXd from_last = row(largest(-far * to_last));
  const Index first_column = largest(-far * from_first);
  const VectorXd places = from_first - from_last;
  return {column(first_column) - to_last,
          places[first_column] <= places[last_column] ? places : -places};
}

/// Whether no crossing of a sample pays. A later row must prefer a later column.
bool fits(const HeldRows& rows, const Duals& keys) {
  for (std::uint64_t draw = 0; draw < std::uint64_t{4} * kCrossings; draw += 4) {
    const auto ordered = [&](const VectorXd& key, std::uint64_t seed) {
      const auto one = static_cast<Index>(linalg::scramble(seed) % key.size());
      const auto other = static_cast<Index>(linalg::scramble(seed + 1) % key.size());
      const bool before = std::pair(key[one], one) < std::pair(key[other], other);
      return before ? std::pair(one, other) : std::pair(other, one);
    };
    const auto [i, later_i] = ordered(keys.f, draw);
    const auto [j, later_j] = ordered(keys.g, draw + 2);
    const Eigen::Array4d terms{rows.cost(i, j), rows.cost(later_i, later_j), -rows.cost(i, later_j),
                               -rows.cost(later_i, j)};
    if (!(terms.sum() <= kNoise * terms.abs().sum())) return false;
  }
  return keys.f.allFinite() && keys.g.allFinite();
}

}  // namespace

Iterate sorted_plan(const Points& line, const Masses& masses) {
  const Duals places{to_table(line.sources), to_table(line.targets)};
  const auto cost = [&](Index i, Index j) {
    return distance(line.metric, Eigen::Vector<double, 1>(places.f[i] - places.g[j]));
  };
  Staircase stairs = descend(places, masses, cost);
  std::vector<std::pair<Index, Edge>> list;
  list.reserve(stairs.lots.size());
  for (const auto [i, j, mass] : stairs.lots) list.emplace_back(i, Edge{j, cost(i, j), mass});
  return {sort_edges(line.sources.rows, line.targets.rows, list), std::move(stairs.duals)};
}

std::optional<Iterate> sorted_plan(const HeldRows& rows, const Team& team) {
  for (const double far : {1, -1}) {
    const Duals keys = find_keys(rows, far);
    if (!fits(rows, keys)) continue;
    const Staircase stairs =
        descend(keys, rows.masses, [&](Index i, Index j) { return rows.cost(i, j); });
    if (!stairs.duals.g.allFinite()) break;
    return rows.to_iterate(stairs.lots, stairs.duals.g + zero_potentials(rows.masses.target), team);
  }
  return std::nullopt;
}

}  // namespace maskopt::transporting
