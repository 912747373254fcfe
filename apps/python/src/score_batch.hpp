#pragma once

#include <vector>

#include "arrays.hpp"
#include "maskopt/linalg/scores.hpp"

namespace maskopt::python {

/// The scores of each item of a batch, with the arrays that they borrow.
struct ScoreBatch {
  std::vector<Scores> items;
  std::vector<Array> borrowed;
};

}  // namespace maskopt::python
