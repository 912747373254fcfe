// Min-cost flow on a residual network of unit arcs, by two methods that share one problem type.
// This header is also compiled as C++17, beside LEMON.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

namespace maskopt::graph {

/// Both ends of every arc are numbered in 32 bits.
constexpr std::int64_t kMostArcs = std::int64_t{1} << 30;

/// A flow to be completed: move every node's excess to a deficit, or to the ground, at least cost.
///
/// The ground gives and takes any amount, which is how a node's degree becomes an interval.
/// With potentials π (0 at the ground), an arc's reduced cost is cost − π[tail] + π[head], and a
/// flow is optimal when no usable arc has a negative one.
struct Network {
  struct Arc {
    std::int32_t tail;
    std::int32_t head;
    double cost;
  };
  struct Node {
    std::int64_t excess = 0;       ///< Negative for a deficit.
    std::int64_t to_ground = 0;    ///< Units that may go to the ground, at `ground_cost` each.
    std::int64_t from_ground = 0;  ///< Units that may come from it, at −`ground_cost` each.
    double ground_cost = 0;
  };
  std::vector<Node> nodes;
  std::vector<Arc> arcs;
  /// For the simplex alone: each arc's positive number of units, if that is not one.
  std::vector<std::int64_t> capacities;
};

struct Flow {
  /// Why some excess or deficit is left.
  enum class Blocked { no, excess, deficit };

  std::vector<std::uint8_t> used;   ///< 1 for each arc that carries its unit.
  std::vector<std::int64_t> units;  ///< In its place, if the arcs have capacities.
  std::vector<double> potential;
  bool exhausted = false;  ///< The effort ran out first.
  Blocked blocked = Blocked::no;
  /// If blocked, 1 for each node of a set that holds the excess and that no usable arc leaves, or
  /// that holds the deficit and that none enters.
  std::vector<std::uint8_t> closed;
};

struct PathOptions {
  /// The search gives up after looking at about this many arcs.
  double effort = std::numeric_limits<double>::infinity();
  /// First gathers the excess of small nodes at far busier neighbours, where most of it cancels.
  /// What is blocked may then be left at nodes that had none.
  bool pool = false;
  /// Keeps small nodes out of later searches, which pays where they far outnumber the busy ones.
  bool lean = false;
};

/// Successive shortest paths. Usable arcs must cost at least zero, rounding aside. The work follows
/// the excess and potentials move no further than they must, so this suits nearly finished flows.
/// `poll` is called now and then, and may throw.
Flow shortest_paths(const Network& network, const PathOptions& options,
                    const std::function<void()>& poll);

/// LEMON's network simplex. Costs may have any sign, and are rounded to about 2⁻⁶⁰ × nodes of
/// `limit` or of the largest cost. A unit that would need a potential beyond ±`limit` is left where
/// it is, so there is always an answer, and it is never marked as blocked. Throws
/// std::overflow_error if a cost or the limit is not finite.
Flow network_simplex(const Network& network, double limit);

}  // namespace maskopt::graph
