// The step of Baranyai's proof: which edges take the next point.
//
// The edges stand in one list, in the lexicographic order of the subsets that they will become, so
// those that agree on the points so far form a run. All that is decided is each edge's class. With
// `left` points to come, an edge that needs n more should take this one n/left times. That is a
// fractional flow from runs to classes, whole at each run, so an integral flow exists that gives
// each class the floor or the ceiling of its share. The edges that it uses move to the front of
// their runs.
//
// The flow is augmented along random walks in the residual graph, weighted by the fractional flow.
// These read a few edges for each one that takes the point, where a search would read them all.
#pragma once

#include <span>
#include <vector>

#include "hypergraph/chance.hpp"

namespace maskopt::hypergraph {

class PointFlow {
 public:
  /// `sizes` are those of the classes, and sum to a multiple of C(points, width).
  PointFlow(Index points, Index width, std::span<const Index> sizes, const linalg::Team& team);

  struct Effort {
    Offset edges = 0;  ///< How many took the point.
    Offset moves = 0;  ///< How often one gave way to another.
  };
  Effort add_point();

  /// Once every point is added: the class of each edge, copies of a subset standing together.
  [[nodiscard]] std::span<const Index> classes() const {
    return std::span(class_of_).first(edges_);
  }

 private:
  /// Edges with the same points so far. Those that are seated at its front take the next point.
  struct Run {
    Index begin;
    Index end;
    Index need;      ///< Points still to come. 0 marks the run of slack.
    Index free = 0;  ///< The first place that is not yet a seat.
  };
  struct Seat {
    Index run;
    Index place;
  };

  Offset open_classes();
  void fill(Index run, Index seats);
  void augment(Seat seat);
  Index choose_place(const Run& run);
  Index random_place(const Run& run);
  Seat& random_seat(Index of_class);
  [[nodiscard]] Index flow_at(const Run& run, Index of_class) const;
  void split_runs();

  linalg::Pacer pace_;
  Chance chance_{0};
  Index left_;
  Index edges_ = 0;
  /// Past the edges lies the slack: an entry for each class, which rounds it down if it is seated.
  std::vector<Index> class_of_;
  std::vector<Run> runs_;
  std::vector<Run> next_runs_;

  // For each class.
  std::vector<Index> need_;  ///< Summed over its edges.
  std::vector<Index> room_;  ///< Seats that it has yet to fill.
  std::vector<Index> first_seat_;
  std::vector<Seat> seats_;

  Offset moves_ = 0;
};

}  // namespace maskopt::hypergraph
