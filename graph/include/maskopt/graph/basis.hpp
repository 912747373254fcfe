// Takes a nearly optimal transport plan to an optimal vertex by network simplex pivots.
//
// LEMON cannot start from a flow, nor go on after arcs are added, and would redo the whole solve.
// Here the plan's heaviest forest is the first basis. Each of its trees hangs from a ground node by
// an arc that carries the tree's imbalance at a penalty, so potentials move little further than
// that penalty, and trees that balance keep theirs. The basis stays strongly feasible (an empty arc
// points to the ground), which rules out cycling.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "maskopt/graph/pattern.hpp"

namespace maskopt::graph {

class Basis {
 public:
  /// From a row's node to a column's, which is numbered rows + column.
  struct Arc {
    Index tail;
    Index head;
    double cost;
  };
  struct Shipment {
    Offset arc;
    std::int64_t units;
  };
  using Poll = std::function<void()>;

  /// `excess` is each node's supply, negative at a column. `flow` need not meet it. A tree whose
  /// imbalance is within 2⁻⁵⁰ of its mass counts as balanced.
  Basis(const PatternView& pattern, std::span<const double> cost,
        std::span<const std::int64_t> flow, std::vector<std::int64_t> excess, const Poll& poll);

  /// Pivots until no reduced cost is below −`tolerance`, rounding aside, with each unit left at the
  /// ground charged `penalty`.
  void optimise(double penalty, double tolerance, const Poll& poll);

  /// Writes off what is left at the ground. None can return, so the penalty then has no effect.
  void forgive();

  /// Adds the arc if `optimise` would pivot on it, and says so. Arcs are numbered as they come.
  bool offer(const Arc& arc);

  /// An arc's reduced cost is cost − potential(tail) + potential(head).
  [[nodiscard]] double potential(Index node) const { return potential_[node]; }
  [[nodiscard]] const Arc& arc(Offset number) const { return arcs_[number]; }
  /// The arcs with flow. They form a forest.
  [[nodiscard]] std::vector<Shipment> shipments() const;
  /// The units of supply or of demand, whichever are fewer, that are left at the ground.
  [[nodiscard]] std::int64_t stranded() const;
  [[nodiscard]] std::int64_t pivots() const { return pivots_; }

 private:
  static constexpr Index kNone = -1;
  static constexpr Offset kFreeGround = -1;
  static constexpr Offset kChargedGround = -2;

  /// The arc to a node's parent.
  struct Stem {
    Index parent = kNone;
    Index size = 1;  ///< Of the subtree.
    std::int64_t flow = 0;
    Offset arc = kFreeGround;
    bool upward = true;
  };
  struct Family {
    Index child = kNone;
    Index next = kNone;
    Index previous = kNone;
  };

  [[nodiscard]] double reduced(const Arc& arc) const {
    return arc.cost - potential_[arc.tail] + potential_[arc.head];
  }
  void link_arcs();
  void find_violated(std::vector<Offset>& violated);
  void drain(std::vector<Offset>& violated, const Poll& poll);
  void note_moved(Index count);
  void attach(Index node, Index parent);
  void detach(Index node);
  template <class Visit>
  void descend(Index top, const Visit& visit);
  void shift(Index top, double amount);
  void refresh_potentials();
  void pivot(Offset entering, std::int64_t flow, bool raise);
  void rehang(Index bottom, Index top, Stem stem, Index join);

  Index ground_;
  std::vector<Arc> arcs_;
  std::vector<Stem> stems_;
  std::vector<Family> families_;
  std::vector<double> potential_;
  std::vector<Index> queue_;
  std::vector<Index> moved_;
  std::vector<Offset> link_start_;
  std::vector<Offset> links_;
  double penalty_ = 0;
  double threshold_ = 0;
  std::int64_t pivots_ = 0;
};

}  // namespace maskopt::graph
