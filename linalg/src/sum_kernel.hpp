#pragma once

#include "sum_code.hpp"

namespace maskopt::linalg {

/// A part of a program, and the columns that it is to run on.
template <class Real>
struct SumTask {
  const SumPart& part;
  const Team& team;
  bool deep = false;
  /// Write the output past the cache, where it is aligned for that.
  bool stream = false;
  /// How many rows of values to copy first, side by side and aligned: all of them, or none.
  Index packed_rows = 0;
  const Real* values = nullptr;
  Real* out = nullptr;
  const double* divisors = nullptr;
  Offset value_stride = 0;
  Offset out_stride = 0;
  Offset width = 0;
};

void run_steps(const SumTask<float>& task);
void run_steps(const SumTask<double>& task);

}  // namespace maskopt::linalg
