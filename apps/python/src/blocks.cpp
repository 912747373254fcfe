#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "arrays.hpp"
#include "bindings.hpp"
#include "maskopt/solvers/aggregate.hpp"
#include "maskopt/solvers/decompose.hpp"
#include "outcome.hpp"

namespace maskopt::python {
namespace {

using namespace nb::literals;

/// [batch..., rows, columns], contiguous.
template <class Real>
using Matrices = nb::ndarray<Real, nb::c_contig, nb::device::cpu>;

template <class Real>
Stack<Real> to_stack(const Matrices<Real>& array) {
  const std::size_t axes = array.ndim();
  if (axes < 2) throw std::invalid_argument("an array needs at least two axes");
  Stack<Real> stack{array.data(), array.shape_ptr()[axes - 2], array.shape_ptr()[axes - 1]};
  for (std::size_t axis = 0; axis + 2 < axes; ++axis) stack.items *= array.shape_ptr()[axis];
  return stack;
}

template <class T>
std::vector<T> to_vector(const List<T>& list) {
  return {list.data(), list.data() + list.size()};
}

/// Without `ends`, the columns are single entries. With them, they begin intervals.
nb::tuple decompose_rows(Index rows, Index cols, const List<Offset>& row_start,
                         const List<Index>& columns, const std::optional<List<Index>>& ends,
                         int max_terms, std::optional<double> penalty, int threads,
                         double time_limit, nb::handle progress) {
  const DecomposeOptions options{.max_terms = max_terms,
                                 .rectangle_penalty = penalty,
                                 .threads = threads,
                                 .time_limit = time_limit,
                                 .progress = interruptible(progress)};
  DecomposeResult result;
  {
    const nb::gil_scoped_release released;
    result =
        ends ? decompose(Intervals{rows, cols, to_vector(row_start), to_vector(columns),
                                   to_vector(*ends)},
                         options)
             : decompose(PatternView{rows, cols, to_span(row_start), to_span(columns)}, options);
  }
  return nb::make_tuple(to_string(result.status), std::move(result.plan), result.seconds,
                        std::move(result.trace));
}

template <class Real>
void multiply(const BlockPlan& plan, const Matrices<const Real>& values, const Matrices<Real>& out,
              bool transpose, bool mean, bool approximate, int threads) {
  const AggregateOptions options{.transpose = transpose,
                                 .mean = mean,
                                 .approximate = approximate,
                                 .threads = threads,
                                 .progress = interruptible(Py_None)};
  const nb::gil_scoped_release released;
  aggregate(plan, to_stack(values), to_stack(out), options);
}

template <class Real>
void attend(const BlockPlan& plan, const Matrices<const Real>& queries,
            const Matrices<const Real>& keys, const Matrices<const Real>& values,
            const Matrices<Real>& out, bool transpose, bool normalize, int threads) {
  const AggregateOptions options{.transpose = transpose,
                                 .normalize = normalize,
                                 .threads = threads,
                                 .progress = interruptible(Py_None)};
  const nb::gil_scoped_release released;
  linear_attention(plan, to_stack(queries), to_stack(keys), to_stack(values), to_stack(out),
                   options);
}

template <class Real>
void bind_products(nb::class_<BlockPlan>& plan) {
  plan.def("multiply", multiply<Real>, "values"_a.noconvert(), "out"_a.noconvert(), "transpose"_a,
           "mean"_a, "approximate"_a, "threads"_a);
  plan.def("attend", attend<Real>, "queries"_a.noconvert(), "keys"_a.noconvert(),
           "values"_a.noconvert(), "out"_a.noconvert(), "transpose"_a, "normalize"_a, "threads"_a);
}

BlockPlan from_members(const std::map<std::string, List<std::int64_t>>& lists) {
  PlanMembers members;
  for (const auto& [name, list] : lists) members[name] = to_vector(list);
  const nb::gil_scoped_release released;
  return BlockPlan::from_members(members);
}

nb::dict to_members(const BlockPlan& plan) {
  nb::dict lists;
  for (auto& [name, list] : plan.members()) lists[name.c_str()] = to_numpy(std::move(list));
  return lists;
}

nb::dict figures(const BlockPlan& plan) {
  nb::dict fields;
  fields["shape"] = std::pair(plan.rows(), plan.cols());
  fields["terms"] = plan.terms().count();
  fields["rectangles"] = plan.terms().rectangles();
  fields["residual_entries"] = plan.terms().residual_entries();
  fields["row_reads"] = plan.row_reads();
  fields["plan_bytes"] = plan.bytes();
  fields["method"] = to_string(plan.method());
  return fields;
}

nb::tuple mask_rows(const BlockPlan& plan) {
  Pattern mask = to_mask(plan);
  return nb::make_tuple(to_numpy(std::move(mask.row_start)), to_numpy(std::move(mask.columns)));
}

}  // namespace

void bind_blocks(nb::module_& module) {
  nb::class_<BlockPlan> plan(module, "Plan");
  plan.def_static("from_members", from_members)
      .def_static("member_names", BlockPlan::member_names)
      .def("members", to_members)
      .def("figures", figures)
      .def("mask_rows", mask_rows);
  bind_products<float>(plan);
  bind_products<double>(plan);
  module.def("decompose", decompose_rows, "rows"_a, "cols"_a, "row_start"_a, "columns"_a,
             "ends"_a.none(), "max_terms"_a, "penalty"_a.none(), "threads"_a, "time_limit"_a,
             "progress"_a.none());
}

}  // namespace maskopt::python
