// Lets `verify` cover all pairs of points without looking at each. No target in a box has a reduced
// cost below (the distance to the box) − f − (the largest g in it). Rounding is monotone, so that
// holds in float64 too.
#pragma once

#include <span>
#include <vector>

#include "candidates.hpp"
#include "maskopt/solvers/transport.hpp"

namespace maskopt::cli {

double distance(const Points& points, Index source, Index target);

bool all_finite(const MatrixView& points);

/// Nested boxes around finite targets.
class TargetBoxes {
 public:
  TargetBoxes(const Points& points, std::span<const double> g);

  /// Lists, with its cost, every target for which cost − f − g < `cutoff`.
  void find(Index source, double f, double cutoff, std::vector<Candidate>& found) const;

 private:
  struct Box {
    Index begin = 0;
    Index end = 0;
    Index second_half = 0;  ///< The first half is the next box. 0 in a leaf.
    double largest_g = 0;
  };
  struct Query;

  void split(Index begin, Index end);
  template <Metric kMetric>
  void search(Index box, const Query& query) const;

  const Points& points_;
  std::span<const double> g_;
  Offset dim_;
  std::vector<Index> order_;  ///< The targets, with each box's together.
  std::vector<Box> boxes_;
  std::vector<double> sides_;        ///< [box][coordinate][least, most]
  std::vector<double> coordinates_;  ///< [coordinate][place in order_]
};

}  // namespace maskopt::cli
