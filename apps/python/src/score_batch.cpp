#include "score_batch.hpp"

#include <cstdint>
#include <stdexcept>

#include "bindings.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/linalg/transpose.hpp"

namespace maskopt::python {
namespace {

/// All axes but the last two are the batch.
std::size_t item_count(const Array& array) {
  std::size_t count = 1;
  for (std::size_t axis = 0; axis + 2 < array.ndim(); ++axis) count *= array.shape(axis);
  return count;
}

/// Broadcasting can make an array of any number of items that takes no memory itself.
void reserve_items(ScoreBatch& batch, const Array& array) {
  require_memory(static_cast<double>(item_count(array)) * sizeof(Scores), "the batch");
  batch.items.reserve(item_count(array));
}

/// In elements. A batch axis may have any stride, such as the 0 of broadcasting.
std::int64_t item_offset(const Array& array, std::size_t item) {
  std::int64_t offset = 0;
  for (std::size_t axis = array.ndim() - 2; axis-- > 0;) {
    offset += static_cast<std::int64_t>(item % array.shape(axis)) * array.stride(axis);
    item /= array.shape(axis);
  }
  return offset;
}

Numbers numbers_at(const Array& array, std::int64_t offset) {
  if (array.dtype() == nb::dtype<float>()) return static_cast<const float*>(array.data()) + offset;
  return static_cast<const double*>(array.data()) + offset;
}

MatrixView matrix_at(const Array& array, std::size_t item) {
  const std::size_t row_axis = array.ndim() - 2;
  const auto rows = static_cast<std::int64_t>(array.shape(row_axis));
  const auto cols = static_cast<std::int64_t>(array.shape(row_axis + 1));
  // NumPy leaves the stride arbitrary where no step is ever taken.
  const std::int64_t stride = rows > 1 && cols > 0 ? array.stride(row_axis) : cols;
  return {numbers_at(array, item_offset(array, item)), rows, cols, stride};
}

ScoreBatch from_dense(const Array& scores) {
  ScoreBatch batch{.borrowed = {scores}};
  reserve_items(batch, scores);
  for (std::size_t item = 0; item < item_count(scores); ++item) {
    batch.items.emplace_back(matrix_at(scores, item));
  }
  return batch;
}

ScoreBatch from_factors(const Array& queries, const Array& keys) {
  ScoreBatch batch{.borrowed = {queries, keys}};
  reserve_items(batch, queries);
  for (std::size_t item = 0; item < item_count(queries); ++item) {
    batch.items.emplace_back(Scores::Factors{matrix_at(queries, item), matrix_at(keys, item)});
  }
  return batch;
}

ScoreBatch from_rows(Index rows, Index cols, const List<Offset>& row_start,
                     const List<Index>& columns, const Array& values) {
  if (values.size() != columns.size()) {
    throw std::invalid_argument("sparse scores must hold one value for each column index");
  }
  const PatternView pattern{rows, cols, to_span(row_start), to_span(columns)};
  return {{Scores(Scores::Sparse{pattern, numbers_at(values, 0)})},
          {Array(row_start), Array(columns), values}};
}

ScoreBatch from_edges(Index rows, Index cols, const List<Index>& row, const List<Index>& column,
                      const List<double>& value) {
  const nb::gil_scoped_release released;
  return {{Scores::from_edges(rows, cols, to_span(row), to_span(column), to_span(value))}};
}

void allow_dense(ScoreBatch& batch, const Array& allowed) {
  batch.borrowed.push_back(allowed);
  for (std::size_t item = 0; item < batch.items.size(); ++item) {
    Scores& scores = batch.items[item];
    const auto* first = static_cast<const std::uint8_t*>(allowed.data());
    const std::size_t pairs = static_cast<std::size_t>(scores.rows()) * scores.cols();
    scores = scores.restricted_to(std::span(first + item_offset(allowed, item), pairs));
  }
}

void allow_rows(ScoreBatch& batch, std::size_t item, const List<Offset>& row_start,
                const List<Index>& columns) {
  batch.borrowed.insert(batch.borrowed.end(), {Array(row_start), Array(columns)});
  Scores& scores = batch.items.at(item);
  scores = scores.restricted_to(
      PatternView{scores.rows(), scores.cols(), to_span(row_start), to_span(columns)});
}

/// Fills `out` with the transpose. NumPy takes several times as long.
template <class Real>
void transpose(const nb::ndarray<const Real, nb::ndim<2>, nb::c_contig, nb::device::cpu>& matrix,
               const nb::ndarray<Real, nb::ndim<2>, nb::c_contig, nb::device::cpu>& out) {
  const Scores scores(matrix_at(Array(matrix), 0));
  const nb::gil_scoped_release released;
  const linalg::Team alone;
  linalg::copy_transposed(*linalg::make_source(scores, alone), out.data(), scores.rows(), alone);
}

}  // namespace

void bind_score_batch(nb::module_& module) {
  nb::class_<ScoreBatch>(module, "ScoreBatch")
      .def_static("from_dense", from_dense)
      .def_static("from_factors", from_factors)
      .def_static("from_rows", from_rows)
      .def_static("from_edges", from_edges)
      .def("allow_dense", allow_dense)
      .def("allow_rows", allow_rows);
  module.def("transpose", transpose<float>, nb::arg().noconvert(), nb::arg().noconvert());
  module.def("transpose", transpose<double>, nb::arg().noconvert(), nb::arg().noconvert());
}

}  // namespace maskopt::python
