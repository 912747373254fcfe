#pragma once

#include <Eigen/Core>

#include "balance/clusters.hpp"
#include "balance/smoothed_dual.hpp"
#include "balance/sweep.hpp"
#include "maskopt/linalg/schur.hpp"

namespace maskopt::balancing {

/// Damped Newton steps on an estimate's prices. Distances are in bands.
class Newton {
 public:
  Newton(const linalg::Source& source, const Degrees<float>& degrees, const linalg::Team& team,
         Estimate& estimate);

  /// Finds each key's surplus of load at the present prices.
  void evaluate();

  /// Takes back part of the last step if it went well past the minimum along its line.
  bool retreat();
  /// The keys that were too far off for a linear model when evaluated, if they matter.
  enum class Lost { all, hopeless, lagging };
  [[nodiscard]] std::vector<LostKey> lost_keys(Lost kind) const;
  /// Moves clusters of keys that have lost touch with the others, if any matter.
  Joining join_clusters();
  /// For when prices have been moved by other means.
  void forget_step();
  /// Solves for the step and takes it. Returns the number of conjugate gradient steps.
  /// A `local` step moves keys against their neighbours, but hardly moves whole clusters.
  int step(bool local);

  /// Narrows the band, and carries prices and thresholds along the tangent of the path.
  void narrow(double factor);

  struct Point {
    Eigen::ArrayXd prices;
    Eigen::ArrayXd thresholds;
    double band;
  };
  [[nodiscard]] Point point() const;
  /// The same along the line from an earlier point, which among near-ties is the path itself.
  void extrapolate(const Point& earlier, double factor);

  /// The last step's usual length. A common shift does not count, and a few long ways count little.
  [[nodiscard]] double length() const;
  /// About how many edges the last step leaves misplaced at keys or clusters that were far off.
  [[nodiscard]] double leftover() const;
  [[nodiscard]] double imbalance() const { return surplus_.abs().sum(); }
  [[nodiscard]] double total_load() const { return dual_.loads.sum(); }
  [[nodiscard]] double free_edges() const { return dual_.free_edges; }

 private:
  using Array = Eigen::ArrayXd;

  [[nodiscard]] Array prices_in_bands() const;
  /// A key whose load may stay where a zero price puts it has that price.
  [[nodiscard]] Eigen::ArrayX<bool> pinned_keys() const;
  void shift_prices(const Array& response);
  void begin_band(double factor);
  void take(Array step, const Eigen::VectorXd& sampled_row_step);
  void move(double share);

  SmoothedDual dual_;
  const linalg::Source& source_;
  const linalg::Team& team_;
  Estimate& estimate_;
  Array min_load_;
  Array max_load_;
  bool has_slack_;
  double radius_;
  bool thresholds_fresh_ = false;  ///< The last move was short, so thresholds are nearly right.
  Array stiffness_;
  Array sampled_;  ///< The stiffness as the sample of the Hessian has it.
  Array wish_;     ///< The load that each key would have at a zero price.
  Array surplus_;
  Array earlier_surplus_;
  Array step_;
  Array row_step_;
  linalg::SchurSystem system_;
};

}  // namespace maskopt::balancing
