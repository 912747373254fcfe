// Exact plans for points of few dimensions, which a tree can group and price.
#pragma once

#include "transport/vertex.hpp"

namespace maskopt::transporting {

/// Whether the costs are distances between such points, with any hierarchy allowed.
bool lies_in_space(const Problem& problem);

/// Whether they are, with all pairs allowed, and so many that a tree repays its making.
bool suits_tree(const Problem& problem);

/// The optimal vertex of a problem that suits a tree.
Vertex solve_on_tree(const Problem& problem);

}  // namespace maskopt::transporting
