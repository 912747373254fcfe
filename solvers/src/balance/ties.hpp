#pragma once

#include "balance/estimate.hpp"

namespace maskopt::balancing {

/// Whether the pairs that stay in the band are truly tied, or only closer than the band can show,
/// as when noise was added to break ties. No prices part true ties: where two rows share two such
/// keys, swapping the keys leaves the total score as it was.
bool ties_are_exact(const linalg::Source& source, const Estimate& estimate);

}  // namespace maskopt::balancing
