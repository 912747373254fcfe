// Tells exact ties from those that a little noise has parted, which a solver can still resolve.
#pragma once

#include <span>
#include <vector>

#include "maskopt/graph/pattern.hpp"

namespace maskopt {

/// So many rows are compared with each other, at their first so many undecided columns.
constexpr Index kComparedRows = 40;
constexpr Index kComparedColumns = 48;

/// The pairs of one row that the prices do not yet tell apart.
struct Undecided {
  std::vector<Index> columns;
  std::vector<double> values;
};

/// Whether nearly all swaps of two columns between two rows change the total by no more than
/// `negligible`, rounding aside. Those that change it by more than `near` are not counted.
bool ties_are_exact(std::span<const Undecided> sample, Index cols, double near, double negligible);

}  // namespace maskopt
