// LEMON's min-cost flow solvers as a Python module, with loading kept apart from solving.
#include <lemon/cost_scaling.h>
#include <lemon/network_simplex.h>
#include <lemon/static_graph.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace {

namespace nb = nanobind;
using Graph = lemon::StaticDigraph;
using List = nb::ndarray<const std::int32_t, nb::ndim<1>, nb::c_contig>;

/// A list as a LEMON map over nodes or arcs.
template <class Item>
struct ListMap {
  using Key = Item;
  using Value = std::int32_t;
  const List& list;
  Value operator[](Key item) const { return list(Graph::index(item)); }
};

template <class Solver>
class Peer {
 public:
  /// The arcs must be sorted by tail.
  Peer(const List& tails, const List& heads, const List& capacities, const List& costs,
       const List& supplies) {
    std::vector<std::pair<int, int>> arcs(tails.size());
    for (std::size_t arc = 0; arc < arcs.size(); ++arc) arcs[arc] = {tails(arc), heads(arc)};
    graph_.build(static_cast<int>(supplies.size()), arcs.begin(), arcs.end());
    solver_ = std::make_unique<Solver>(graph_);
    solver_->upperMap(ListMap<Graph::Arc>{capacities})
        .costMap(ListMap<Graph::Arc>{costs})
        .supplyMap(ListMap<Graph::Node>{supplies});
  }

  bool solve() { return solver_->run() == Solver::OPTIMAL; }

  void read_flows(const nb::ndarray<std::int32_t, nb::ndim<1>>& flows) const {
    for (int arc = 0; arc < graph_.arcNum(); ++arc) flows(arc) = solver_->flow(Graph::arc(arc));
  }

 private:
  Graph graph_;
  std::unique_ptr<Solver> solver_;
};

template <class Solver>
void bind_peer(nb::module_& module, const char* name) {
  nb::class_<Peer<Solver>>(module, name)
      .def(nb::init<const List&, const List&, const List&, const List&, const List&>())
      .def("solve", &Peer<Solver>::solve)
      .def("read_flows", &Peer<Solver>::read_flows);
}

}  // namespace

NB_MODULE(maskopt_lemon_peer, module) {
  // Simplex potentials are sums of costs and need 64 bits. Cost scaling widens its own.
  bind_peer<lemon::NetworkSimplex<Graph, int, std::int64_t>>(module, "NetworkSimplex");
  bind_peer<lemon::CostScaling<Graph, int, int>>(module, "CostScaling");
}
