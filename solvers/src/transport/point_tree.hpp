// Pricing for points of up to three dimensions, which rules out whole boxes of targets at once.
#pragma once

#include "transport/row_costs.hpp"

namespace maskopt::transporting {

constexpr Index kTreeDimensions = 3;

/// An order in which every aligned run of a power of two is a cell of a k-d tree. On a grid whose
/// sides are powers of two, runs of 4 are its 2 × 2 blocks.
std::vector<Index> tree_order(const Table& points);

class PointTree : public Pairs {
 public:
  /// Any order is correct, and that of `tree_order` is fast.
  PointTree(const Table& sources, const Table& targets, Metric metric);

  [[nodiscard]] Edges price(const Duals& duals, const Pricing& pricing,
                            const Team& team) const override;
  [[nodiscard]] Edges with_costs(const Edges& edges, const Team& team) const override;
  [[nodiscard]] bool spatial() const override { return true; }
  void complete_columns(Duals& duals, const Team& team) const override;

  /// Unused coordinates are 0.
  using Point = Eigen::Array<double, kTreeDimensions, 1>;
  using Cloud = std::vector<Point>;

 private:
  Cloud sources_;
  Cloud targets_;
  Metric metric_;
};

}  // namespace maskopt::transporting
