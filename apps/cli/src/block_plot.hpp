// Pictures of block plans and of γ₂'s factors.
#pragma once

#include "maskopt/io/picture.hpp"
#include "maskopt/solvers/block_plan.hpp"
#include "maskopt/solvers/gamma2.hpp"

namespace maskopt::cli {

/// The mask, its first terms and its residual, blue where they add and red where they subtract.
io::Picture plot_plan(const BlockPlan& plan);

/// The two factors, and the weights that show which rows and columns make γ₂ as large as it is.
io::Picture plot_factors(const Gamma2Result& result);

}  // namespace maskopt::cli
