#pragma once

#include <optional>
#include <vector>

#include "balance/core_network.hpp"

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

  [[nodiscard]] const std::vector<double>& prices() const { return estimate_.prices; }
  [[nodiscard]] Candidates& candidates() { return candidates_; }

 private:
  /// What the last flow left.
  enum class State { fresh, balanced, blocked, exhausted, stampeded };

  /// Whether pairs that matter seem to lie beyond the keys' reaches.
  [[nodiscard]] bool out_of_reach() const;
  /// Admits the nearest pairs of every row and key, however far those are.
  void widen();
  void run_simplex(const CoreNetwork& core, double limit);
  void apply(const CoreNetwork& core, const graph::Flow& flow, const char* stage);

  const Problem& problem_;
  Estimate estimate_;
  Candidates candidates_;
  /// A key's pairs enter the core when they lie this near a threshold.
  std::vector<double> reach_;
  State state_ = State::fresh;
  std::size_t arcs_ = 0;
  /// Values this close count as equal. It is 0 unless there are ties, or rounding stops progress.
  double slack_ = 0;
  std::int64_t imbalance_ = 0;
  /// Before the last flow.
  std::int64_t earlier_imbalance_ = 0;
  std::vector<double> earlier_prices_;
  bool widened_ = false;
  int idle_rounds_ = 0;
  int blocked_rounds_ = 0;
  int exhausted_rounds_ = 0;
  int stampedes_ = 0;
};

}  // namespace maskopt::balancing
