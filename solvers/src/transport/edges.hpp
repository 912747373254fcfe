// Lists of pairs, and the costs that they are drawn from.
#pragma once

#include <Eigen/Core>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt::transporting {

using Eigen::VectorXd;
using linalg::Team;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Potentials. -inf marks a row or column that takes no part, as one without mass.
struct Duals {
  VectorXd f;
  VectorXd g;
};

struct Masses {
  VectorXd source;
  VectorXd target;
};

/// Whether all masses are equal on both sides, so that the vertices are permutations.
inline bool is_assignment(const Masses& masses) {
  const auto& [source, target] = masses;
  return source.size() == target.size() && (source.array() == source[0]).all() &&
         (target.array() == target[0]).all();
}

/// 0 where there is mass, and -inf elsewhere.
inline VectorXd zero_potentials(const VectorXd& mass) {
  return (mass.array() > 0).select(VectorXd::Zero(mass.size()), -kInfinity);
}

/// Σ mass × potential, over the entries with mass.
inline double weighted_sum(const VectorXd& mass, const VectorXd& potential) {
  return (mass.array() > 0).select(mass.cwiseProduct(potential), 0.0).sum();
}

inline double largest_finite(const VectorXd& values) {
  return values.array().isFinite().select(values.cwiseAbs(), 0.0).maxCoeff();
}

inline std::span<double> span_of(VectorXd& values) {
  return {values.data(), static_cast<std::size_t>(values.size())};
}

/// How many times the usual number of edges a row needs, where columns far outnumber rows.
inline Index row_share(Offset rows, Offset cols) {
  return static_cast<Index>(1 + cols / (2 * rows));
}
inline Index row_share(const Masses& masses) {
  return row_share(masses.source.size(), masses.target.size());
}

struct Edge {
  Index column;
  double cost;
  double mass = 0;
};

/// Compressed rows of edges, whose columns ascend.
struct Edges {
  Pattern pattern;
  std::vector<double> cost;
  std::vector<double> mass;

  Edges(Index cols = 0) { pattern.cols = cols; }  // NOLINT(google-explicit-constructor)

  void add(const Edge& edge) {
    pattern.columns.push_back(edge.column);
    cost.push_back(edge.cost);
    mass.push_back(edge.mass);
  }
  void end_row() {
    pattern.row_start.push_back(size());
    ++pattern.rows;
  }
  /// Sorts the edges, and adds them as a row.
  void add_row(std::span<Edge> row);
  void reserve(Offset edges);

  /// Drops each edge for whose position `keep` is false.
  template <class Keep>
  void keep_if(const Keep& keep) {
    Offset kept = 0;
    Offset e = 0;
    for (Offset& end : pattern.row_start) {
      for (; e < end; ++e) {
        const bool stays = keep(e);
        pattern.columns[kept] = pattern.columns[e];
        cost[kept] = cost[e];
        mass[kept] = mass[e];
        kept += stays ? 1 : 0;
      }
      end = kept;
    }
    pattern.columns.resize(kept);
    cost.resize(kept);
    mass.resize(kept);
  }

  [[nodiscard]] Offset size() const { return pattern.edges(); }
  [[nodiscard]] Index rows() const { return pattern.rows; }
  [[nodiscard]] Offset begin(Index i) const { return pattern.row_start[i]; }
  [[nodiscard]] Offset end(Index i) const { return pattern.row_start[i + 1]; }
  [[nodiscard]] Edge operator[](Offset e) const { return {pattern.columns[e], cost[e], mass[e]}; }

  /// Calls visit(row, column, position) on each edge of the rows from `first` up to `last`.
  template <class Visit>
  void for_each(Index first, Index last, const Visit& visit) const {
    for (Index i = first; i < last; ++i) {
      for (Offset e = begin(i), stop = end(i); e < stop; ++e) visit(i, pattern.columns[e], e);
    }
  }
  template <class Visit>
  void for_each(const Visit& visit) const {
    for_each(0, rows(), visit);
  }
};

/// Joins what fill(first row, last row, edges) writes for each block.
Edges build_edges(const linalg::Blocks& blocks, Index cols, const Team& team,
                  const std::function<void(Index, Index, Edges&)>& fill);

/// Edges in any order, each with its row.
Edges sort_edges(Index rows, Index cols, std::span<const std::pair<Index, Edge>> list);

/// The pairs of either list. Where both have one, the first's stands.
Edges unite(const Edges& first, const Edges& second);

/// The median of the positive, finite numbers, or 0 if there are none. It reads at most a sample.
double typical(std::span<const double> numbers);

struct Pricing {
  /// Only pairs whose reduced cost is below this.
  double ceiling = 0;
  /// At most this many a row, those of least reduced cost.
  Index count = 1;
  /// Pairs are ranked and cut off in float32, and only roughly where many pass. If `exact`, the
  /// ceiling is exact and each row's best pair is among them. Costs are exact either way.
  bool exact = false;
};

/// The costs of all pairs, which need never exist at once.
class Pairs {
 public:
  Pairs() = default;
  Pairs(const Pairs&) = delete;
  Pairs& operator=(const Pairs&) = delete;
  virtual ~Pairs() = default;

  [[nodiscard]] virtual Edges price(const Duals& duals, const Pricing& pricing,
                                    const Team& team) const = 0;
  /// The same edges with their costs filled in, less those that are forbidden.
  [[nodiscard]] virtual Edges with_costs(const Edges& edges, const Team& team) const = 0;
  /// Whether pairs are near only to their neighbours in space, so that errors add up with distance.
  [[nodiscard]] virtual bool spatial() const { return false; }
  /// Sets each g that is -inf to the most that all of f allows, or +inf if no pair limits it.
  virtual void complete_columns(Duals& duals, const Team& team) const = 0;
};

}  // namespace maskopt::transporting
