// The exponentials of one row of reduced costs, in SIMD: the kernel of a Sinkhorn sweep.
#pragma once

#include "maskopt/linalg/source.hpp"

namespace maskopt::linalg {

/// Kernels write whole vectors, so `weights` needs this much room past the row's length.
constexpr Index kSoftPadding = 64;

struct SoftMin {
  double least;  ///< The row's least cost − potential, or +inf if it has none.
  double sum;    ///< Of the weights.
};

/// Defines a row's costs as `sign` × its values.
struct SoftScale {
  double sign;
  double temperature;
  /// About the row's least cost. It is taken off before any rounding to float32.
  double base;
};

/// Sets weights[position] = exp((least − cost + potential[column]) / temperature), or 0 where that
/// would leave Real no room for products. Real is float or double.
template <class Real>
SoftMin soft_min(const Row& row, const SoftScale& scale, const Real* potential, Real* weights);

/// sums[column] += factor × weights[position].
template <class Real>
void add_weights(const Row& row, const Real* weights, Real factor, Real* sums);

}  // namespace maskopt::linalg
