#pragma once

#include <optional>

#include "maskopt/linalg/scores.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt {

/// Top-w of dense rows of a few keys, such as those of tokens over experts, on which the fixed cost
/// of a general row would outweigh the rest. Nothing for other scores, or if one is not finite.
std::optional<Pattern> top_of_short_rows(const Scores& scores, Index width,
                                         const linalg::Team& team);

}  // namespace maskopt
