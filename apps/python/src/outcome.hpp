// Limits, progress and proofs as Python sees them, for every solver.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.hpp"
#include "maskopt/solvers/outcome.hpp"

namespace maskopt::python {

/// A callback for a solve that runs without the GIL. It lets Python handle signals, then calls
/// `listener(stage, fraction, seconds)` unless that is None. The listener is borrowed.
ProgressCallback interruptible(nanobind::handle listener);

/// What every solver's options end with.
struct Limits {
  int threads;
  double time_limit;
  nb::object progress;
};

/// Calls `solve(options)` within the limits, and without the GIL.
template <class Options, class Solve>
auto solve_within(const Limits& limits, Options options, const Solve& solve) {
  options.threads = limits.threads;
  options.time_limit = limits.time_limit;
  options.progress = interruptible(limits.progress);
  const nb::gil_scoped_release released;
  return solve(options);
}

/// Raises maskopt.Infeasible.
template <class Amount>
[[noreturn]] void raise_infeasible(const std::string& sentence, Index item, const char* short_side,
                                   std::vector<Index> rows, std::vector<Index> keys, Amount need,
                                   Amount room) {
  const nb::object type = nb::module_::import_("maskopt").attr("Infeasible");
  const nb::object error = type(sentence, item, short_side, to_numpy(std::move(rows)),
                                to_numpy(std::move(keys)), need, room);
  PyErr_SetObject(type.ptr(), error.ptr());
  throw nb::python_error();
}

/// The fields that every result has.
template <class Result>
nb::dict outcome_fields(const Result& result) {
  nb::dict fields;
  fields["status"] = to_string(result.status);
  fields["seconds"] = result.seconds;
  return fields;
}

/// Those and the mask, which is moved out of the result.
template <class Result>
nb::dict mask_fields(Result& result) {
  const nb::dict fields = outcome_fields(result);
  fields["_row_start"] = to_numpy(std::move(result.mask.row_start));
  fields["_columns"] = to_numpy(std::move(result.mask.columns));
  return fields;
}

}  // namespace maskopt::python
