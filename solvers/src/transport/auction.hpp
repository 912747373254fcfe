// Bertsekas's auction with a falling margin, for costs whose potentials sweeps cannot find.
//
// A row bids for its cheapest column until that costs a margin more than its next. A full column
// turns out its lowest bidder, and is priced at the lowest bid that stays. Each phase places the
// mass anew at a smaller margin, so the work depends little on the shape of the costs.
#pragma once

#include "transport/held_rows.hpp"

namespace maskopt::transporting {

/// A nearly optimal plan from these potentials, which may be empty, with the last margin as its
/// blur. The first margin is at least `margin`.
Iterate auction(const Problem& problem, const HeldRows& rows, int level, const Duals& start,
                double margin);

}  // namespace maskopt::transporting
