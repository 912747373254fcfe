#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "frontier.hpp"
#include "maskopt/graph/flow.hpp"

namespace maskopt::graph {
namespace {

constexpr double kFar = std::numeric_limits<double>::infinity();
// A neighbour with this many times a node's arcs is worth pooling at.
constexpr int kBusier = 8;
// A node with at most this many arcs costs more to settle than to look over.
constexpr int kFewArcs = 24;
// About a millisecond of searching between two polls.
constexpr std::size_t kArcsPerPoll = 1U << 17U;

/// Searches run along the arcs from an excess, or against them from a deficit.
using Direction = int;
constexpr Direction kForward = 1;
constexpr Direction kBackward = -1;

class PathFinder {
 public:
  explicit PathFinder(const Network& network)
      : nodes_(network.nodes),
        labels_(nodes_.size()),
        ranges_(nodes_.size()),
        links_(2 * network.arcs.size()),
        slots_(links_.size()) {
    flow_.used.resize(network.arcs.size());
    for (const auto& arc : network.arcs) {
      ++ranges_[arc.tail].split;
      ++ranges_[arc.head].end;
    }
    int next = 0;
    int busiest = 0;
    for (auto& range : ranges_) {
      const Range counts = range;
      range = {next, next, next + counts.split};
      next += counts.split + counts.end;
      busiest = std::max(busiest, counts.split + counts.end);
    }
    improved_.resize(busiest + 1);
    touched_.resize(nodes_.size() + 1);
    int side = 0;
    for (const auto& arc : network.arcs) {
      place(ranges_[arc.tail].split++, {arc.cost, arc.head, side++});
      place(ranges_[arc.head].end++, {-arc.cost, arc.tail, side++});
    }
  }

  /// Clears each excess (forward) or deficit (backward) down to `spare`, as far as it has paths.
  template <Direction kSign>
  void drain(std::int64_t spare, const PathOptions& options, const std::function<void()>& poll) {
    std::vector<std::uint8_t> closed;
    for (int source = 0; source < std::ssize(nodes_); ++source) {
      while (kSign * nodes_[source].excess > spare && (closed.empty() || closed[source] == 0)) {
        flow_.exhausted = static_cast<double>(work_) > options.effort;
        if (flow_.exhausted) return;
        // A node from which no search got anywhere need not be searched again, unless there is a
        // path to be priced.
        Target target = search<kSign>(source, closed);
        if (target.node >= 0 && !closed.empty()) {
          forget_search();
          target = search<kSign>(source, {});
        }
        if (target.node >= 0) {
          augment<kSign>(source, target);
          if (options.lean) {
            for (const int node : settled_) lean<kSign>(node);
          }
        } else {
          closed.resize(nodes_.size());
          for (const int node : settled_) closed[node] = 1;
        }
        forget_search();
        if (work_ > next_poll_) {
          next_poll_ = work_ + kArcsPerPoll;
          poll();
        }
      }
    }
    if (spare == 0 && !closed.empty() && flow_.blocked == Flow::Blocked::no) {
      flow_.blocked = kSign == kForward ? Flow::Blocked::excess : Flow::Blocked::deficit;
      flow_.closed = std::move(closed);
    }
  }

  /// Passes each excess or deficit over its cheapest arc, if that leads to a far busier node. There
  /// most of them cancel, which spares as many searches through that node's arcs.
  template <Direction kSign>
  void pool() {
    const auto degree = [&](int node) { return ranges_[node].end - ranges_[node].begin; };
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      while (kSign * nodes_[node].excess > 0) {
        Target best;
        for (const Link& link : links<kSign>(node)) {
          const double cost = reduced_cost<kSign>(link, labels_[node].potential);
          if (cost < best.distance) {
            best = {link.other, false, cost};
            labels_[link.other].side = link.side;
            labels_[link.other].parent = node;
          }
        }
        if (best.node < 0 || degree(best.node) < kBusier * degree(node) ||
            ground_cost<kSign>(node) <= best.distance)
          break;
        labels_[node].distance = 0;
        settled_.assign(1, node);
        augment<kSign>(node, best);
        labels_[node].distance = kFar;
      }
    }
  }

  Flow finish() {
    for (const auto& label : labels_) flow_.potential.push_back(label.potential);
    return std::move(flow_);
  }

 private:
  /// One end of an arc. `cost` is that of going from this end to the other.
  struct Link {
    double cost;
    int other;
    int side;  ///< 2 × arc at the arc's first tail, and one more at its first head.
  };
  /// A node's links: those by which a unit can leave, then those by which one can come.
  struct Range {
    int begin = 0;
    int split = 0;
    int end = 0;
  };
  struct Label {
    double potential = 0;
    double distance = kFar;
    int side = 0;  ///< The link by which the search came.
    int parent = 0;
  };
  struct Target {
    int node = -1;
    bool ground = false;
    double distance = kFar;
  };

  void place(int slot, const Link& link) {
    links_[slot] = link;
    slots_[link.side] = slot;
  }

  /// Moves a link across its node's split.
  void turn(int node, int side) {
    const int slot = slots_[side];
    int& split = ranges_[node].split;
    const int border = slot < split ? --split : split++;
    const Link link = links_[slot];
    place(slot, links_[border]);
    place(border, link);
  }

  template <Direction kSign>
  static std::int64_t& ground_room(Network::Node& node) {
    return kSign == kForward ? node.to_ground : node.from_ground;
  }

  template <Direction kSign>
  [[nodiscard]] double ground_cost(int node) {
    if (ground_room<kSign>(nodes_[node]) == 0) return kFar;
    return std::max(0.0, kSign * (nodes_[node].ground_cost - labels_[node].potential));
  }

  template <Direction kSign>
  [[nodiscard]] std::span<const Link> links(int node) const {
    const auto [begin, split, end] = ranges_[node];
    return {links_.data() + (kSign == kForward ? begin : split),
            links_.data() + (kSign == kForward ? split : end)};
  }

  /// Rounding may leave it just below zero, which counts as zero.
  template <Direction kSign>
  [[nodiscard]] double reduced_cost(const Link& link, double potential) const {
    return std::max(0.0, kSign * (link.cost - potential + labels_[link.other].potential));
  }

  /// In a network that outgrows the cache, a search would mostly wait for these.
  static void fetch(std::span<const Link> links) {
    __builtin_prefetch(links.data());
    __builtin_prefetch(links.data() + links.size() / 2);
    __builtin_prefetch(links.data() + links.size());
  }

  void forget_search() {
    for (const int node : std::span(touched_).first(touched_count_)) labels_[node].distance = kFar;
  }

  /// Dijkstra's search for the nearest node that can take the unit. It stops at `closed` nodes.
  template <Direction kSign>
  Target search(int source, std::span<const std::uint8_t> closed) {
    Target best;
    frontier_.clear();
    settled_.assign(1, source);
    touched_[0] = source;
    touched_count_ = 1;
    labels_[source].distance = 0;
    for (std::size_t next = 0; next < settled_.size() || settle_nearest(best.distance); ++next) {
      const int node = settled_[next];
      const double distance = labels_[node].distance;
      if (distance >= best.distance) break;
      if (!closed.empty() && closed[node] != 0) continue;
      const double out = distance + ground_cost<kSign>(node);
      if (out < best.distance) best = {node, true, out};
      for (const auto& [reach, other, side] : improvements<kSign>(node, best.distance)) {
        Label& label = labels_[other];
        if (reach >= std::min(label.distance, best.distance)) continue;
        touched_[touched_count_] = other;
        touched_count_ += static_cast<std::size_t>(label.distance == kFar);
        label = {label.potential, reach, side, node};
        fetch(links<kSign>(other));
        if (kSign * nodes_[other].excess < 0) {
          best = {other, false, reach};
        } else if (reach == distance) {
          settled_.push_back(other);
        } else {
          frontier_.push({reach, other});
        }
      }
    }
    return best;
  }

  /// The node's links that shorten a way, each with its whole distance as its cost. Sifting them
  /// without a branch is much quicker than guessing at each.
  template <Direction kSign>
  std::span<const Link> improvements(int node, double limit) {
    const auto [potential, distance, side, parent] = labels_[node];
    const std::span<const Link> all = links<kSign>(node);
    work_ += all.size() + 1;
    Link* next = improved_.data();
    for (const Link& link : all) {
      const double reach = distance + reduced_cost<kSign>(link, potential);
      *next = {reach, link.other, link.side};
      next += static_cast<int>(reach < std::min(labels_[link.other].distance, limit));
    }
    return {improved_.data(), next};
  }

  bool settle_nearest(double limit) {
    while (const auto entry = frontier_.pop_below(limit)) {
      if (entry->distance != labels_[entry->node].distance) continue;
      settled_.push_back(entry->node);
      return true;
    }
    return false;
  }

  /// A search leaves every node that it settled on a free arc, so the next would settle them all
  /// again. Moving a small node's slack from its ways out to its ways in spares most of that.
  template <Direction kSign>
  void lean(int node) {
    if (ranges_[node].end - ranges_[node].begin > kFewArcs) return;
    double& potential = labels_[node].potential;
    double least = ground_cost<kSign>(node);
    for (const Link& link : links<kSign>(node)) {
      least = std::min(least, reduced_cost<kSign>(link, potential));
    }
    if (least < kFar) potential += kSign * least;
  }

  template <Direction kSign>
  void augment(int source, const Target& target) {
    for (const int node : settled_) {
      labels_[node].potential += kSign * (target.distance - labels_[node].distance);
    }
    Network::Node& last = nodes_[target.node];
    const std::int64_t units =
        target.node == source ? std::min(kSign * last.excess, ground_room<kSign>(last)) : 1;
    nodes_[source].excess -= kSign * units;
    if (target.ground) {
      last.to_ground -= kSign * units;
      last.from_ground += kSign * units;
    } else {
      last.excess += kSign;
    }
    for (int node = target.node; node != source; node = labels_[node].parent) {
      const int side = labels_[node].side;
      turn(labels_[node].parent, side);
      turn(node, side ^ 1);
      flow_.used[side / 2] ^= 1U;
    }
  }

  std::vector<Network::Node> nodes_;
  std::vector<Label> labels_;
  std::vector<Range> ranges_;
  std::vector<Link> links_;
  std::vector<int> slots_;  ///< Where each side's link now lies.
  Frontier frontier_;
  std::vector<Link> improved_;
  std::vector<int> settled_;
  std::vector<int> touched_;
  std::size_t touched_count_ = 0;
  std::size_t work_ = 0;
  std::size_t next_poll_ = kArcsPerPoll;
  Flow flow_;
};

}  // namespace

Flow shortest_paths(const Network& network, const PathOptions& options,
                    const std::function<void()>& poll) {
  PathFinder finder(network);
  if (options.pool) {
    finder.pool<kForward>();
    finder.pool<kBackward>();
  }
  // A node that is far off finds its many partners close by, while each of them would have to
  // search the whole network for it.
  for (const std::int64_t spare : {2, 0}) {
    finder.drain<kForward>(spare, options, poll);
    finder.drain<kBackward>(spare, options, poll);
  }
  return finder.finish();
}

}  // namespace maskopt::graph
