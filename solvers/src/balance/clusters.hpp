// Where scores lie in tight clusters, a narrow band falls into pieces. Newton's method cannot tell
// how far a piece with the wrong load is from the others, so that is measured, and the pieces move
// by the potentials of a small flow between them.
#pragma once

#include "balance/smoothed_dual.hpp"

namespace maskopt::balancing {

enum class Joining { needless, futile, moved };

/// Moves the pieces until those that must exchange load touch. `surplus` is each key's, as `dual`
/// found it, and `pinned` keys take up any.
Joining join_clusters(const linalg::Source& source, const SmoothedDual& dual,
                      const Eigen::ArrayXd& surplus, const Eigen::ArrayX<bool>& pinned,
                      const linalg::Team& team, Estimate& estimate);

}  // namespace maskopt::balancing
