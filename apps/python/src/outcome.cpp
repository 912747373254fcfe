#include "outcome.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <string>
#include <utility>

#include "arrays.hpp"
#include "bindings.hpp"

namespace maskopt::python {
namespace {

// Taking the GIL from a busy thread costs 5 ms, which a short solve should not pay for signals.
constexpr double kSecondsBeforeSignals = 0.02;

nb::list to_records(const Trace& trace) {
  nb::list records;
  for (const Trace::Row& row : trace.rows) {
    const nb::dict record;
    record["item"] = row.item;
    record["stage"] = row.stage;
    record["seconds"] = row.seconds;
    for (std::size_t column = 0; column < row.values.size(); ++column) {
      record[trace.columns[column].c_str()] = row.values[column];
    }
    records.append(record);
  }
  return records;
}

}  // namespace

ProgressCallback interruptible(nb::handle listener) {
  return [listener](const Progress& progress) {
    if (listener.is_none() && progress.seconds < kSecondsBeforeSignals) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!listener.is_none()) listener(progress.stage, progress.fraction, progress.seconds);
  };
}

void bind_outcome(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Limits>(module, "Limits")
      .def(nb::init<int, double, nb::object>(), "threads"_a, "time_limit"_a, "progress"_a.none());
  // Few callers read a trace, so it stays in C++ until it is iterated, or pickled as a list.
  nb::class_<Trace>(module, "Trace")
      .def("__iter__", [](const Trace& trace) { return nb::iter(to_records(trace)); })
      .def("__reduce__", [](const Trace& trace) {
        const nb::list records = to_records(trace);
        return nb::make_tuple(records.type(), nb::make_tuple(records));
      });
}

}  // namespace maskopt::python
