#include <lemon/network_simplex.h>
#include <lemon/smart_graph.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "maskopt/graph/flow.hpp"

namespace maskopt::graph {
namespace {

using Digraph = lemon::SmartDigraph;
using Simplex = lemon::NetworkSimplex<Digraph, std::int64_t, std::int64_t>;

// LEMON's artificial cost is 2⁶² and it checks no overflow, so a path must cost less than 2⁶⁰.
constexpr int kPathBits = 60;

/// The power of two that takes costs to integers.
int scale_exponent(const Network& network, double limit) {
  const auto checked = [](double cost) {
    // LEMON would never end on what such a cost rounds to.
    if (!std::isfinite(cost)) throw std::overflow_error("a flow's costs are not finite");
    return std::abs(cost);
  };
  double largest = checked(limit);
  for (const auto& arc : network.arcs) largest = std::max(largest, checked(arc.cost));
  const auto nodes = static_cast<double>(network.nodes.size() + 2);
  return kPathBits - (std::ilogb(nodes) + 1) - (std::ilogb(largest) + 2);
}

/// A readable map from a LEMON graph's items to the entries of a vector.
template <class Item>
struct ById {
  using Key = Item;
  using Value = std::int64_t;
  std::vector<Value> values;
  Value operator[](Item item) const { return values[Digraph::id(item)]; }
};

}  // namespace

Flow network_simplex(const Network& network, double limit) {
  const int exponent = scale_exponent(network, limit);
  const int ground = static_cast<int>(network.nodes.size());
  Digraph graph;
  graph.reserveNode(ground + 1);
  for (int node = 0; node <= ground; ++node) graph.addNode();

  ById<Digraph::Arc> capacity;
  ById<Digraph::Arc> cost;
  const auto add = [&](int tail, int head, std::int64_t units, double price) {
    if (units == 0) return;
    graph.addArc(Digraph::nodeFromId(tail), Digraph::nodeFromId(head));
    capacity.values.push_back(units);
    cost.values.push_back(std::llrint(std::ldexp(price, exponent)));
  };
  const bool unit = network.capacities.empty();
  for (std::size_t id = 0; id < network.arcs.size(); ++id) {
    const auto& arc = network.arcs[id];
    add(arc.tail, arc.head, unit ? 1 : network.capacities[id], arc.cost);
  }

  ById<Digraph::Node> supply;
  std::int64_t total = 0;
  constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();
  for (int id = 0; id < ground; ++id) {
    const auto& node = network.nodes[id];
    supply.values.push_back(node.excess);
    total += node.excess;
    // Potentials stay within the limit, so any cost beyond it acts like twice the limit.
    const double price = std::clamp(node.ground_cost, -2 * limit, 2 * limit);
    add(id, ground, node.to_ground, price);
    add(ground, id, node.from_ground, -price);
    add(id, ground, kUnlimited, limit);
    add(ground, id, kUnlimited, limit);
  }
  supply.values.push_back(-total);

  Simplex simplex(graph);
  simplex.upperMap(capacity).costMap(cost).supplyMap(supply);
  if (simplex.run() != Simplex::OPTIMAL) {
    throw std::logic_error("the network simplex failed on a flow that is feasible and bounded");
  }

  Flow flow;
  for (std::size_t arc = 0; arc < network.arcs.size(); ++arc) {
    const std::int64_t units = simplex.flow(Digraph::arcFromId(static_cast<int>(arc)));
    unit ? flow.used.push_back(static_cast<std::uint8_t>(units)) : flow.units.push_back(units);
  }
  const std::int64_t zero = simplex.potential(Digraph::nodeFromId(ground));
  for (int id = 0; id < ground; ++id) {
    const std::int64_t rise = zero - simplex.potential(Digraph::nodeFromId(id));
    flow.potential.push_back(std::ldexp(static_cast<double>(rise), -exponent));
  }
  return flow;
}

}  // namespace maskopt::graph
