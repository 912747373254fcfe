#pragma once

#include <optional>
#include <vector>

#include "balance/candidates.hpp"
#include "maskopt/graph/flow.hpp"

namespace maskopt::balancing {

/// The exact flow on the few pairs that the prices leave undecided.
class Core {
 public:
  Core(const Problem& problem, Estimate estimate);

  /// Lets every row choose its best pairs among all. Returns whether the loads then agree with the
  /// bounds and the prices, which makes the mask optimal.
  bool settled();

  /// Moves the misplaced edges at least cost within the core, and the prices with them. Returns a
  /// proof if the problem turns out to be infeasible.
  std::optional<Infeasibility> rebalance();

  [[nodiscard]] bool misled() const;
  [[nodiscard]] Estimate estimate() const;
  [[nodiscard]] const std::vector<double>& prices() const { return prices_; }
  [[nodiscard]] Candidates& candidates() { return candidates_; }

 private:
  /// The residual network of the core: keys are its first nodes, then come the rows that matter.
  void build_network();
  void centre_prices();
  void apply(const graph::Flow& flow, const char* stage);

  const Problem& problem_;
  Estimate estimate_;
  double band_;
  std::vector<double> prices_;
  std::vector<double> thresholds_;  ///< The estimate's, until the rows have first chosen.
  Candidates candidates_;
  /// A key's pairs enter the core when they lie this near a threshold.
  std::vector<double> reach_;
  graph::Network network_;
  std::vector<std::uint8_t*> arc_flags_;
  std::int64_t imbalance_ = 0;
  double slack_ = 0;
  double patience_ = 2;
  bool simplex_next_ = false;
  bool overdue_ = false;
  bool moved_ = false;
  bool balanced_ = false;
  int take_backs_ = 0;
  int rounds_ = 0;
  int idle_rounds_ = 0;
  int blocked_rounds_ = 0;
};

}  // namespace maskopt::balancing
