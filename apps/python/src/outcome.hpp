// Progress and proofs as Python sees them, for every solver.
#pragma once

#include <nanobind/nanobind.h>

#include "maskopt/solvers/outcome.hpp"

namespace maskopt::python {

/// A callback for a solve that runs without the GIL. It lets Python handle signals, then calls
/// `listener(stage, fraction, seconds)` unless that is None. The listener is borrowed.
ProgressCallback interruptible(nanobind::handle listener);

/// Raises maskopt.Infeasible.
[[noreturn]] void raise_infeasible(Infeasibility proof);

}  // namespace maskopt::python
