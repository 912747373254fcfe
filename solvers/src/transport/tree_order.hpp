#pragma once

#include "transport/row_costs.hpp"

namespace maskopt::transporting {

/// Points of up to this many dimensions are split by planes across their axes.
constexpr Index kTreeDimensions = 3;

/// An order of the `members`, which are rows of `vectors`, in which every aligned run of a power of
/// two is a cell of a tree. On a grid whose sides are powers of two, runs of 4 are its 2 × 2
/// blocks.
std::vector<Index> tree_order(const Table& vectors, std::vector<Index> members, const Team& team);

}  // namespace maskopt::transporting
