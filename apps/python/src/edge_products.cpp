#include "maskopt/linalg/edge_products.hpp"

#include <nanobind/ndarray.h>

#include <limits>
#include <stdexcept>

#include "bindings.hpp"

namespace maskopt::python {
namespace {

namespace nb = nanobind;
using linalg::EdgeBatch;
using linalg::EdgeProduct;

template <class T>
using OnEdges = nb::ndarray<T, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
template <class T>
using Features = nb::ndarray<T, nb::ndim<4>, nb::c_contig, nb::device::cpu>;
using RowStart = OnEdges<const Offset>;
using Columns = OnEdges<const Index>;

void require(bool agree) {
  if (!agree) throw std::invalid_argument("the shapes of the mask and the tensors do not agree");
}

Index to_index(std::size_t length) {
  require(length <= std::numeric_limits<Index>::max());
  return static_cast<Index>(length);
}

template <class T>
EdgeBatch to_batch(const RowStart& row_start, const Columns& columns, const OnEdges<T>& edges,
                   int threads) {
  for (const std::size_t axis : {0, 1}) {
    require(row_start.shape(axis) == columns.shape(axis));
    require(columns.shape(axis) == 1 || columns.shape(axis) == edges.shape(axis));
  }
  require(columns.shape(2) == edges.shape(2));
  return {.batch = to_index(edges.shape(0)),
          .heads = to_index(edges.shape(1)),
          .rows = to_index(row_start.shape(2) - 1),
          .capacity = static_cast<Offset>(edges.shape(2)),
          .row_start = row_start.data(),
          .columns = columns.data(),
          .shared_by_batch = columns.shape(0) == 1,
          .shared_by_heads = columns.shape(1) == 1,
          .threads = threads};
}

template <class Query, class Key>
EdgeProduct to_product(EdgeBatch mask, const Features<Query>& queries, const Features<Key>& keys,
                       double scale) {
  require(to_index(queries.shape(0)) == mask.batch && to_index(queries.shape(1)) == mask.heads &&
          to_index(queries.shape(2)) == mask.rows);
  require(keys.shape(0) == queries.shape(0) && keys.shape(3) == queries.shape(3));
  mask.cols = to_index(keys.shape(2));
  return {mask, to_index(keys.shape(1)), to_index(keys.shape(3)), scale};
}

template <class Real>
void sample(const RowStart& row_start, const Columns& columns, const Features<const Real>& queries,
            const Features<const Real>& keys, const OnEdges<Real>& edges, int threads,
            double scale) {
  sample_edges(to_product(to_batch(row_start, columns, edges, threads), queries, keys, scale),
               queries.data(), keys.data(), edges.data());
}

template <class Real>
void gather(const RowStart& row_start, const Columns& columns, const OnEdges<const Real>& edges,
            const Features<const Real>& keys, const Features<Real>& queries, int threads,
            double scale) {
  gather_edges(to_product(to_batch(row_start, columns, edges, threads), queries, keys, scale),
               edges.data(), keys.data(), queries.data());
}

template <class Real>
void scatter(const RowStart& row_start, const Columns& columns, const OnEdges<const Real>& edges,
             const Features<const Real>& queries, const Features<Real>& keys, int threads,
             double scale) {
  scatter_edges(to_product(to_batch(row_start, columns, edges, threads), queries, keys, scale),
                edges.data(), queries.data(), keys.data());
}

template <class Real>
void softmax(const RowStart& row_start, const Columns& columns, const OnEdges<const Real>& scores,
             const OnEdges<Real>& weights, int threads) {
  require(weights.size() == scores.size());
  softmax_edges(to_batch(row_start, columns, scores, threads), scores.data(), weights.data());
}

template <class Real>
void softmax_gradient(const RowStart& row_start, const Columns& columns,
                      const OnEdges<const Real>& weights, const OnEdges<const Real>& upstream,
                      const OnEdges<Real>& gradient, int threads) {
  require(upstream.size() == weights.size() && gradient.size() == weights.size());
  softmax_edges_gradient(to_batch(row_start, columns, weights, threads), weights.data(),
                         upstream.data(), gradient.data());
}

template <class Real>
void bind_as(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  module.def("sample_edges", sample<Real>, released);
  module.def("gather_edges", gather<Real>, released);
  module.def("scatter_edges", scatter<Real>, released);
  module.def("softmax_edges", softmax<Real>, released);
  module.def("softmax_edges_gradient", softmax_gradient<Real>, released);
}

}  // namespace

void bind_edge_products(nb::module_& module) {
  bind_as<float>(module);
  bind_as<double>(module);
}

}  // namespace maskopt::python
