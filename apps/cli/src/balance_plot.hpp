#pragma once

#include <string>

#include "balance_problem.hpp"
#include "maskopt/io/picture.hpp"
#include "maskopt/solvers/balance.hpp"

namespace maskopt::cli {

/// Plain top-w, the "before" of a comparison: each query's best keys, whatever the loads.
BalanceResult top_keys(const Scores& scores, const CountList& width,
                       const io::ReadOptions& options);

/// The two masks side by side, each above the loads of its keys.
io::Picture plot_balance(const PatternView& before, const PatternView& after,
                         const std::string& title);

}  // namespace maskopt::cli
