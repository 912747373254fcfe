// The least reduced costs of one row, in SIMD and float64: the kernels of auctions and shortest
// paths. A reduced cost is sign × the row's value − potential[column].
#pragma once

#include "maskopt/linalg/source.hpp"

namespace maskopt::linalg {

struct CostSummary {
  double least;
  Index allowed;  ///< How many costs are below +inf.
  bool valid;     ///< False if a cost is NaN or -inf.
};

/// Of the costs sign × value.
CostSummary summarise_costs(const Row& row, double sign);

/// The row with +inf wherever allowed[column] is zero. `scratch` has room for the row.
Row bar(const Row& row, const std::uint8_t* allowed, void* scratch);

struct TwoLeast {
  double least;    ///< +inf if the row allows no pair.
  double second;   ///< At any other position.
  Index position;  ///< The first that holds the least.
};

TwoLeast two_least(const Row& row, double sign, const double* potential);

/// least[column] = min(least[column], sign × value − base).
void lower_columns(const Row& row, double sign, double base, double* least);

/// A search's state at each column.
struct Labels {
  const double* potential;  ///< -inf once the column is settled.
  const double* taken;      ///< 0 where the search may end, and -inf elsewhere.
  double* distance;         ///< +inf until the column is reached, and once it is settled.
  double* from;             ///< The row that gave the distance, which shares its lanes as a double.
};

struct Nearest {
  double distance;
  double to_end;  ///< The least distance at which the search may end.
  Index column;
};

/// Lowers each distance to `offset` + the reduced cost in the dense row `i`.
Nearest relax(Index i, const Row& row, double sign, double offset, const Labels& labels);

}  // namespace maskopt::linalg
