#pragma once

#include "maskopt/solvers/outcome.hpp"

namespace maskopt::cli {

/// Draws on standard error once work has proved long, and erases the bar when the last copy of
/// the callback is destroyed. Empty unless standard error is a terminal.
ProgressCallback progress_bar();

}  // namespace maskopt::cli
