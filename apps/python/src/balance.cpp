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
#include "outcome.hpp"
#include "score_batch.hpp"

namespace maskopt::python {
namespace {

using namespace nb::literals;
using CountList = std::vector<std::int64_t>;

BalanceResult solve_without_gil(const ScoreBatch& batch, const BalanceOptions& options) {
  const nb::gil_scoped_release released;
  return balance(batch.items, options);
}

/// Returns the fields of maskopt.BalanceResult by name, with every array flat.
nb::dict balance_batch(const ScoreBatch& batch, const CountList& width, const CountList& min_load,
                       const CountList& max_load, const std::optional<List<double>>& warm_start,
                       int threads, double time_limit, nb::handle progress) {
  BalanceResult result = solve_without_gil(
      batch, {.width = width,
              .min_load = min_load,
              .max_load = max_load,
              .warm_start = warm_start ? to_span(*warm_start) : std::span<const double>(),
              .threads = threads,
              .time_limit = time_limit,
              .progress = interruptible(progress)});
  if (result.infeasibility) raise_infeasible(std::move(*result.infeasibility));

  nb::dict fields;
  fields["status"] = to_string(result.status);
  fields["objective"] = result.objective;
  fields["bound"] = result.bound;
  fields["min_load"] = result.min_load;
  fields["max_load"] = result.max_load;
  fields["iterations"] = result.iterations;
  fields["seconds"] = result.seconds;
  fields["_row_start"] = to_numpy(std::move(result.mask.row_start));
  fields["_columns"] = to_numpy(std::move(result.mask.columns));
  fields["_key_prices"] = to_numpy(std::move(result.key_prices));
  fields["_objectives"] = to_numpy(std::move(result.objectives));
  fields["_trace"] = std::move(result.trace);
  return fields;
}

}  // namespace

void bind_balance(nb::module_& module) {
  module.def("balance", balance_batch, "batch"_a, "width"_a, "min_load"_a, "max_load"_a,
             "warm_start"_a.none(), "threads"_a, "time_limit"_a, "progress"_a.none());
}

}  // namespace maskopt::python
