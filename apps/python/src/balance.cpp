#include "maskopt/solvers/balance.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "bindings.hpp"
#include "maskopt/solvers/causal_stream.hpp"
#include "outcome.hpp"
#include "score_batch.hpp"

namespace maskopt::python {
namespace {

using namespace nb::literals;
using CountList = std::vector<std::int64_t>;

/// `numbers` are the labels, or else the one count.
Classes to_classes(std::string_view by, const CountList& numbers) {
  if (by == "label") return Classes::by_label(numbers);
  if (by == "score") return Classes::by_score(numbers.at(0));
  return by == "position" ? Classes::by_position(numbers.at(0)) : Classes{};
}

/// Returns the fields of maskopt.BalanceResult by name, with every array flat.
nb::dict balance_batch(const ScoreBatch& batch, const CountList& width, const CountList& min_load,
                       const CountList& max_load, bool most_even, std::string_view classes_by,
                       const CountList& classes, double locality,
                       std::optional<std::int64_t> window, std::int64_t global_keys,
                       std::int64_t block, bool causal, bool greedy,
                       const std::optional<List<double>>& warm_start, bool trace_bounds,
                       const Limits& limits) {
  BalanceOptions asked{.width = width,
                       .min_load = min_load,
                       .max_load = max_load,
                       .most_even = most_even,
                       .classes = to_classes(classes_by, classes),
                       .locality = locality,
                       .window = window,
                       .global_keys = global_keys,
                       .block = block,
                       .causal = causal,
                       .method = greedy ? Method::greedy : Method::exact,
                       .warm_start = warm_start ? to_span(*warm_start) : std::span<const double>(),
                       .trace_bounds = trace_bounds};
  BalanceResult result = solve_within(
      limits, std::move(asked), [&](const auto& options) { return balance(batch.items, options); });
  if (auto& proof = result.infeasibility) {
    const char* side = proof->short_side == Infeasibility::Side::rows ? "rows" : "keys";
    raise_infeasible(to_string(*proof), proof->item, side, proof->rows, proof->keys, proof->need,
                     proof->room);
  }

  const nb::dict fields = mask_fields(result);
  fields["objective"] = result.objective;
  fields["bound"] = result.bound;
  fields["min_load"] = result.min_load;
  fields["max_load"] = result.max_load;
  fields["iterations"] = result.iterations;
  fields["_key_prices"] = to_numpy(std::move(result.key_prices));
  fields["_classes"] = result.classes;
  fields["_query_classes"] = to_numpy(std::move(result.query_classes));
  fields["_objectives"] = to_numpy(std::move(result.objectives));
  fields["_trace"] = std::move(result.trace);
  return fields;
}

nb::ndarray<nb::numpy, Index> copy_out(std::span<const Index> list) {
  return to_numpy(std::vector(list.begin(), list.end()));
}

/// The GIL is kept, as it is what guards a stream that several threads hold.
template <class... Real>
nb::ndarray<nb::numpy, Index> push(CausalStream& stream, const List<Real>&... lists) {
  return copy_out(stream.push(to_span(lists)...));
}

void resume(CausalStream& stream, const ScoreBatch& batch, std::size_t item, Index cols,
            const List<Offset>& row_start, const List<Index>& columns) {
  stream.resume(batch.items.at(item), to_view(cols, row_start, columns));
}

void bind_causal_stream(nb::module_& module) {
  nb::class_<CausalStream>(module, "CausalStream")
      .def(
          "__init__",
          [](CausalStream* stream, std::int64_t width, std::optional<std::int64_t> max_load,
             double locality, std::int64_t length, std::optional<std::int64_t> window,
             std::int64_t global_keys) {
            new (stream) CausalStream({width, max_load, locality, length, window, global_keys});
          },
          "width"_a, "max_load"_a.none(), "locality"_a, "length"_a, "window"_a.none(),
          "global_keys"_a)
      .def("push", push<float>)
      .def("push", push<double>)
      .def("push", push<double, double>)
      .def("resume", resume)
      .def("copy", [](const CausalStream& stream) { return stream; })
      .def("size", &CausalStream::size)
      .def("loads", [](const CausalStream& stream) { return copy_out(stream.loads()); });
}

}  // namespace

void bind_balance(nb::module_& module) {
  module.def("balance", balance_batch, "batch"_a, "width"_a, "min_load"_a, "max_load"_a,
             "most_even"_a, "classes_by"_a, "classes"_a, "locality"_a, "window"_a.none(),
             "global_keys"_a, "block"_a, "causal"_a, "greedy"_a, "warm_start"_a.none(),
             "trace_bounds"_a, "limits"_a);
  bind_causal_stream(module);
}

}  // namespace maskopt::python
