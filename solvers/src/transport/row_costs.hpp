// Costs of any form, read a row at a time and priced by the SIMD scan.
#pragma once

#include <memory>
#include <optional>

#include "maskopt/linalg/source.hpp"
#include "maskopt/solvers/transport.hpp"
#include "transport/edges.hpp"

namespace maskopt::transporting {

using Table = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Table to_table(const MatrixView& view);
inline MatrixView view_of(const Table& table) {
  return {table.data(), table.rows(), table.cols(), table.cols()};
}

template <class Vector>
double distance(Metric metric, const Eigen::DenseBase<Vector>& difference) {
  const auto& apart = difference.derived().array();
  if (metric == Metric::cityblock) return apart.abs().sum();
  return metric == Metric::euclidean ? std::sqrt(apart.square().sum()) : apart.square().sum();
}

class RowCosts : public Pairs {
 public:
  /// Borrows from `costs` and `team`. If `wide`, rows of Q·Kᵀ are float64 whatever Q and K are.
  /// Throws std::invalid_argument for NaN or -inf.
  RowCosts(const Costs& costs, bool wide, const Team& team);
  /// Minus the `scores`, which `made` serves.
  RowCosts(std::shared_ptr<const linalg::Source> made, const Scores& scores, const Team& team);

  [[nodiscard]] Edges price(const Duals& duals, const Pricing& pricing,
                            const Team& team) const override;
  [[nodiscard]] Edges with_costs(const Edges& edges, const Team& team) const override;
  void complete_columns(Duals& duals, const Team& team) const override;

  /// Up to `count` allowed pairs a row, drawn at random among the rows and columns that take part.
  [[nodiscard]] Edges sample(const Duals& duals, Index count, const Team& team) const;

  [[nodiscard]] linalg::Blocks blocks() const {
    return linalg::Blocks::split(source->rows(), source->pairs(), source->cols());
  }

  /// Whether every row holds a value for every column, be it a forbidden one.
  [[nodiscard]] bool dense() const {
    return row_start.back() == Offset{source->rows()} * source->cols();
  }

  [[nodiscard]] bool complete() const { return allowed == Offset{source->rows()} * source->cols(); }
  /// About how many pairs lie within `reach` of their row's least cost.
  [[nodiscard]] double pairs_within(double reach) const;
  /// Whether a good share of the rows hold their least cost more than once.
  [[nodiscard]] bool tied() const;

  /// How far a row's few best costs lie above its least, or 0 if they tie. Outliers do not sway it.
  /// It is measured at the first call, which no other thread may race.
  [[nodiscard]] double rise() const;
  /// The rise if there is one, or else the costs' own size. Above 0.
  [[nodiscard]] double scale() const;

  std::shared_ptr<const linalg::Source> source;
  /// A cost is this times the source's value.
  double sign = 1;
  /// How many values the rows before each one hold.
  std::vector<Offset> row_start;
  /// Each row's least cost, rounding aside.
  VectorXd least;
  /// How many pairs are not forbidden.
  Offset allowed = 0;
  /// A row's values stay where they are after its visit.
  bool stored = false;
  /// Its values are only near the costs.
  bool rounded = false;

 private:
  /// `masked` says that the source edits the rows that it serves.
  void survey(bool masked, const Team& team);
  [[nodiscard]] std::vector<Index> surveyed_rows() const;

  mutable std::optional<double> rise_;
  Table queries_;
  Table keys_;
};

}  // namespace maskopt::transporting
