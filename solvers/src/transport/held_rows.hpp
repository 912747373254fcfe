// The costs in memory, for the methods that read single rows in an order of their own.
#pragma once

#include "transport/interior.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {

/// A pair of a plan, by held row and column.
struct Lot {
  Index row;
  Index column;
  double mass;
};

/// A share of a mass that rounding alone may leave over.
constexpr double kLeftOver = 1e-12;

/// A tall layout transposes a wide problem, since a row is read once for each column that it fills.
class HeldRows {
 public:
  /// Whether tall rows can be read where they are.
  static bool borrows(const RowCosts& costs);

  /// `compressed` is `tall`, and copies rows that forbid most pairs without those.
  enum class Layout { as_given, tall, compressed };

  HeldRows(const RowCosts& costs, const Masses& given, Layout layout, const Team& team);

  [[nodiscard]] const linalg::Row& operator[](Index i) const { return rows_[i]; }
  [[nodiscard]] Index rows() const { return static_cast<Index>(rows_.size()); }
  [[nodiscard]] Index cols() const { return static_cast<Index>(masses.target.size()); }
  [[nodiscard]] double cost(Index i, Index position) const {
    return sign * rows_[i].value(position);
  }

  /// The potentials of the held columns.
  [[nodiscard]] const VectorXd& column_side(const Duals& duals) const {
    return transposed_ ? duals.f : duals.g;
  }
  /// Each column's least cost once every row has lost its own, or -inf if it has no mass.
  [[nodiscard]] VectorXd column_minima(const Team& team) const;

  /// The lots and their columns' potentials, turned back into a start for the pivots.
  [[nodiscard]] Iterate to_iterate(std::span<const Lot> lots, VectorXd g, const Team& team) const;

  [[nodiscard]] const RowCosts& costs() const { return costs_; }

  double sign;  ///< A cost is this times a row's value.
  Masses masses;

 private:
  template <class Real>
  void copy_dense(const Team& team);
  void copy_compressed();

  const RowCosts& costs_;
  bool transposed_;
  std::vector<linalg::Row> rows_;
  std::tuple<linalg::Buffer<float>, linalg::Buffer<double>> values_;
  linalg::Buffer<Index> columns_;
};

}  // namespace maskopt::transporting
