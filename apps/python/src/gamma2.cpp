#include "maskopt/solvers/gamma2.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "arrays.hpp"
#include "bindings.hpp"
#include "outcome.hpp"

namespace maskopt::python {
namespace {

using namespace nb::literals;

/// An array that takes over the matrix's memory.
template <class Matrix>
auto adopt(Matrix matrix) {
  auto held = std::make_unique<Matrix>(std::move(matrix));
  const nb::capsule owner(held.get(), [](void* own) noexcept { delete static_cast<Matrix*>(own); });
  Matrix* owned = held.release();
  const std::array<std::size_t, 2> shape{static_cast<std::size_t>(owned->rows()),
                                         static_cast<std::size_t>(owned->cols())};
  return nb::ndarray<nb::numpy, double, nb::f_contig>(
      owned->data(), Matrix::IsVectorAtCompileTime ? 1 : 2, shape.data(), owner);
}

/// The fields of maskopt.Gamma2Result by name.
nb::dict gamma2_rows(Index rows, Index cols, const List<Offset>& row_start,
                     const List<Index>& columns, const List<double>& values, double tolerance,
                     std::optional<int> rank, const Limits& limits) {
  const PatternView pattern{rows, cols, to_span(row_start), to_span(columns)};
  Gamma2Result result = solve_within(
      limits, Gamma2Options{tolerance, rank},
      [&](const auto& options) { return gamma2(to_sparse(pattern, to_span(values)), options); });
  const nb::dict fields = outcome_fields(result);
  fields["lower"] = result.lower;
  fields["upper"] = result.upper;
  fields["min_terms"] = result.min_terms;
  fields["proxy"] = result.proxy;
  fields["fit_error"] = result.fit_error;
  fields["u"] = adopt(std::move(result.u));
  fields["v"] = adopt(std::move(result.v));
  fields["row_weights"] = adopt(std::move(result.row_weights));
  fields["col_weights"] = adopt(std::move(result.col_weights));
  fields["iterations"] = result.iterations;
  fields["trace"] = std::move(result.trace);
  return fields;
}

}  // namespace

void bind_gamma2(nb::module_& module) {
  module.def("gamma2", gamma2_rows, "rows"_a, "cols"_a, "row_start"_a, "columns"_a, "values"_a,
             "tolerance"_a, "rank"_a.none(), "limits"_a);
}

}  // namespace maskopt::python
