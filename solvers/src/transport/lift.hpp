// The way down to a coarse level, and back up.
#pragma once

#include "transport/interior.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {

/// The group of each row, or of each column.
struct Groups {
  /// Runs of four.
  explicit Groups(Index size);
  /// Runs of four in the order of a tree on the rows.
  Groups(const Table& vectors, const Team& team);
  /// Members with equal labels.
  explicit Groups(std::span<const std::int64_t> labels);

  [[nodiscard]] VectorXd sum(const VectorXd& mass) const;
  /// Each group's centre of mass, or one of its members if it has no mass.
  [[nodiscard]] Table centres(const Table& vectors, const VectorXd& mass) const;

  std::vector<Index> of;
  Pattern members;
};

struct Grouping {
  Grouping(Groups rows, Groups cols) : rows(std::move(rows)), cols(std::move(cols)) {}
  /// Runs of four on both sides.
  explicit Grouping(const Masses& masses)
      : rows(static_cast<Index>(masses.source.size())),
        cols(static_cast<Index>(masses.target.size())) {}

  [[nodiscard]] Masses sum(const Masses& masses) const {
    return {rows.sum(masses.source), cols.sum(masses.target)};
  }

  Groups rows;
  Groups cols;
};

inline bool is_coarsest(const Masses& masses) {
  // A level with no more rows and columns than this is solved sooner than a coarser one is made.
  constexpr Index kCoarsest = 64;
  return std::max(masses.source.size(), masses.target.size()) <= kCoarsest;
}

/// The points, or the queries and keys, that the costs come from, if there are any.
std::optional<Scores::Factors> vectors_of(const Costs& costs);

/// The costs between groups: those of their centres for vectors, and otherwise the least of the
/// allowed pairs. The result borrows `sources` and `targets`, which this fills.
Costs coarse_costs(const Costs& costs, const RowCosts& rows, const Grouping& grouping,
                   const Masses& masses, Table& sources, Table& targets, const Team& team);

/// Every pair of each coarse edge with mass, which it shares in proportion to the fine masses.
/// The result meets the fine marginals as well as `coarse` meets its own.
Edges lift_edges(const Edges& coarse, const Grouping& grouping, const Masses& masses,
                 const Pairs& pairs, const Team& team);

/// Each column's potential from the coarse rows that serve its group, as a c-transform.
VectorXd lift_potentials(const Iterate& coarse, const Table& coarse_sources, const Table& targets,
                         Metric metric, const Groups& cols, const VectorXd& mass);

}  // namespace maskopt::transporting
