#pragma once

#include <span>

#include "maskopt/graph/pattern.hpp"

namespace maskopt::linalg {

/// A step's code starts with how many value rows and slots it reads, and the slot and the row that
/// it writes (or -1). What it reads follows.
constexpr int kStepHeader = 4;

/// Whole steps of a SumProgram, and the columns that they are to run on.
template <class Real>
struct SumTask {
  std::span<const Index> code;
  Index slots = 0;
  bool deep = false;
  const Real* values = nullptr;
  Real* out = nullptr;
  Offset stride = 0;  ///< Between the rows of both `values` and `out`.
  Offset width = 0;
};

void run_steps(const SumTask<float>& task);
void run_steps(const SumTask<double>& task);

}  // namespace maskopt::linalg
