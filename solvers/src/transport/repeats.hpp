// Repeated rows and columns, as repeated tokens make them. Each set of copies can be solved as one.
#pragma once

#include <optional>

#include "transport/held_rows.hpp"
#include "transport/lift.hpp"

namespace maskopt::transporting {

struct Repeats {
  Grouping copies;
  Table costs;  ///< Between the distinct rows and columns.
};

/// The repeats of dense rows, if merging them leaves at most a quarter of the pairs.
std::optional<Repeats> find_repeats(const HeldRows& rows, const Team& team);

/// Deals out each edge of the merged plan among the copies at its ends, filling them in turn.
Iterate spread(const Edges& plan, const VectorXd& g, const Grouping& copies, const HeldRows& rows,
               const Team& team);

}  // namespace maskopt::transporting
