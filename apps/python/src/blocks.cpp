#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "arrays.hpp"
#include "bindings.hpp"
#include "maskopt/solvers/aggregate.hpp"
#include "maskopt/solvers/decompose.hpp"
#include "outcome.hpp"

namespace maskopt::python {
namespace {

using namespace nb::literals;
using Clock = std::chrono::steady_clock;

// Taking the GIL from a busy thread costs 5 ms.
constexpr std::chrono::milliseconds kBetweenSignals{50};

/// An array [batch..., rows, columns], or a vector, which is one column. A short
/// product would feel the time that nanobind's ndarray takes to convert.
class Matrices {
 public:
  Matrices(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view_, flags | PyBUF_FORMAT) != 0) {
      PyErr_Clear();
      view_ = {};
    }
  }
  Matrices(const Matrices&) = delete;
  Matrices& operator=(const Matrices&) = delete;
  ~Matrices() { PyBuffer_Release(&view_); }

  /// NumPy names a native, aligned type by one letter.
  template <class Real>
  [[nodiscard]] bool holds() const {
    const std::string_view letter = sizeof(Real) == sizeof(float) ? "f" : "d";
    return view_.ndim > 0 && view_.format == letter;
  }

  /// Whether each row is contiguous, and all lie at one distance, as in a slice of the last axis.
  [[nodiscard]] bool has_even_rows() const {
    if (view_.ndim < 2) return false;
    const int last = view_.ndim - 1;
    bool even = view_.strides[last] == view_.itemsize &&
                view_.strides[last - 1] % view_.itemsize == 0 &&
                view_.strides[last - 1] >= view_.shape[last] * view_.itemsize;
    for (int axis = 0; axis + 1 < last; ++axis) {
      even = even && view_.strides[axis] == view_.strides[axis + 1] * view_.shape[axis + 1];
    }
    return even;
  }

  [[nodiscard]] bool has_batch_of(const Matrices& other) const {
    return view_.ndim == other.view_.ndim && std::ranges::equal(batch(), other.batch());
  }

  template <class Real>
  [[nodiscard]] Stack<Real> stack() const {
    const bool contiguous = PyBuffer_IsContiguous(&view_, 'C') != 0;
    if (!holds<Real>() || !(contiguous || has_even_rows())) {
      throw std::invalid_argument("the arrays must have even rows and be of one type");
    }
    auto* const data = static_cast<Real*>(view_.buf);
    if (view_.ndim == 1) return {data, view_.shape[0], 1};
    return {data, view_.shape[view_.ndim - 2], view_.shape[view_.ndim - 1],
            std::reduce(batch().begin(), batch().end(), Offset{1}, std::multiplies()),
            contiguous ? 0 : view_.strides[view_.ndim - 2] / view_.itemsize};
  }

 private:
  [[nodiscard]] std::span<const Py_ssize_t> batch() const {
    return {view_.shape, static_cast<std::size_t>(std::max(0, view_.ndim - 2))};
  }

  Py_buffer view_{};
};

template <class T>
std::vector<T> to_vector(const List<T>& list) {
  return {list.data(), list.data() + list.size()};
}

/// Without `ends`, the columns are single entries. With them, they begin intervals.
nb::tuple decompose_rows(Index rows, Index cols, const List<Offset>& row_start,
                         const List<Index>& columns, const std::optional<List<Index>>& ends,
                         int max_terms, std::optional<double> penalty, const Limits& limits) {
  DecomposeResult result =
      solve_within(limits, DecomposeOptions{max_terms, penalty}, [&](const auto& options) {
        if (!ends)
          return decompose(PatternView{rows, cols, to_span(row_start), to_span(columns)}, options);
        return decompose(
            Intervals{rows, cols, to_vector(row_start), to_vector(columns), to_vector(*ends)},
            options);
      });
  return nb::make_tuple(to_string(result.status), std::move(result.plan), result.seconds,
                        std::move(result.trace));
}

/// Calls `body` with a zero of the array's type.
template <class Body>
void with_type_of(const Matrices& array, const Body& body) {
  array.holds<float>() ? body(0.0F) : body(0.0);
}

void multiply(const BlockPlan& plan, nb::handle given, nb::handle target, bool transpose, bool mean,
              bool approximate, int threads) {
  const Matrices values(given, PyBUF_STRIDES);
  const Matrices out(target, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  const AggregateOptions options{.transpose = transpose,
                                 .mean = mean,
                                 .approximate = approximate,
                                 .threads = threads,
                                 .progress = interruptible(Py_None)};
  with_type_of(values, [&]<class Real>(Real /*zero*/) {
    if (!out.holds<Real>() || !out.has_batch_of(values)) {
      throw std::invalid_argument(
          "out must be a writable, contiguous array of the result's shape and type");
    }
    const nb::gil_scoped_release released;
    aggregate(plan, values.stack<const Real>(), out.stack<Real>(), options);
  });
}

void attend(const BlockPlan& plan, nb::handle q, nb::handle k, nb::handle v, nb::handle target,
            bool transpose, bool normalize, bool approximate, int threads) {
  const Matrices queries(q, PyBUF_STRIDES);
  const Matrices keys(k, PyBUF_STRIDES);
  const Matrices values(v, PyBUF_STRIDES);
  const Matrices out(target, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  const AggregateOptions options{.transpose = transpose,
                                 .normalize = normalize,
                                 .approximate = approximate,
                                 .threads = threads,
                                 .progress = interruptible(Py_None)};
  with_type_of(values, [&]<class Real>(Real /*zero*/) {
    const nb::gil_scoped_release released;
    linear_attention(plan, queries.stack<const Real>(), keys.stack<const Real>(),
                     values.stack<const Real>(), out.stack<Real>(), options);
  });
}

BlockPlan from_members(const std::map<std::string, List<std::int64_t>>& lists) {
  PlanMembers members;
  for (const auto& [name, list] : lists) members[name] = to_vector(list);
  const nb::gil_scoped_release released;
  const linalg::Team team([next = Clock::now()]() mutable {
    if (Clock::now() < next) return;
    next = Clock::now() + kBetweenSignals;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
  return BlockPlan::from_members(members, team);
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
  fields["mask_error"] = plan.mask_error();
  const TermCost cost = cost_of(plan.terms(), plan.terms().count());
  fields["term_reads"] = cost.row_reads;
  fields["term_bytes"] = cost.bytes;
  return fields;
}

nb::tuple mask_rows(const BlockPlan& plan) {
  Pattern mask = to_mask(plan);
  return nb::make_tuple(to_numpy(std::move(mask.row_start)), to_numpy(std::move(mask.columns)));
}

}  // namespace

void bind_blocks(nb::module_& module) {
  nb::class_<BlockPlan>(module, "Plan")
      .def_static("from_members", from_members)
      .def_static("member_names", BlockPlan::member_names)
      .def_static("has_even_rows",
                  [](nb::handle array) { return Matrices(array, PyBUF_STRIDES).has_even_rows(); })
      .def("members", to_members)
      .def("figures", figures)
      .def("mask_rows", mask_rows)
      .def("multiply", multiply)
      .def("attend", attend);
  module.def("decompose", decompose_rows, "rows"_a, "cols"_a, "row_start"_a, "columns"_a,
             "ends"_a.none(), "max_terms"_a, "penalty"_a.none(), "limits"_a);
}

}  // namespace maskopt::python
