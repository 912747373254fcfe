// Successive shortest paths on dense rows, as in the Hungarian method.
//
// They are the quickest way to solve a small problem, and a large one in which nearly every row
// finds room at its least cost.
#pragma once

#include <optional>

#include "transport/held_rows.hpp"

namespace maskopt::transporting {

/// An optimal plan and its potentials. It gives up if there is none, or once the searches grow
/// long. Unless the costs are `promising`, it gives up as soon as rows begin to compete.
std::optional<Iterate> augment(const HeldRows& rows, bool promising, const Team& team);

}  // namespace maskopt::transporting
