// The product of a 0/1 matrix and rows of values, as sums that may read earlier sums.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt::linalg {

/// Steps in the order that they run. A step adds up its inputs: input j < cols is row j of the
/// values, and input cols + s is the sum of the earlier step s. Nothing is ever subtracted, so a
/// value reaches only the outputs that attend to it.
struct Schedule {
  static constexpr Index kNoRow = -1;

  Index rows = 0;
  Index cols = 0;
  std::vector<Offset> step_start{0};
  std::vector<Index> inputs;
  /// The output row that each step's sum is, or kNoRow. A row that no step names is zero.
  std::vector<Index> targets;

  [[nodiscard]] Index steps() const { return static_cast<Index>(targets.size()); }
  [[nodiscard]] Offset reads() const { return std::ssize(inputs); }
  [[nodiscard]] std::span<const Index> step(Index s) const {
    return {inputs.data() + step_start[s], inputs.data() + step_start[s + 1]};
  }
  /// A row for each step, and a column for each input.
  [[nodiscard]] PatternView view() const { return {steps(), cols + steps(), step_start, inputs}; }
  /// Makes a step of the inputs pushed since the last one. Returns its number as an input.
  Index end_step(Index target = kNoRow) {
    step_start.push_back(reads());
    targets.push_back(target);
    return cols + steps() - 1;
  }
  Index add_step(std::span<const Index> terms, Index target = kNoRow) {
    inputs.insert(inputs.end(), terms.begin(), terms.end());
    return end_step(target);
  }
};

/// Throws std::invalid_argument unless steps read only what precedes them and no row is set twice.
void check_schedule(const Schedule& schedule);

/// `items` row-major matrices of values [cols, width], one after another, and as many contiguous
/// outputs [rows, width].
template <class Real>
struct Operands {
  const Real* values = nullptr;
  Real* out = nullptr;
  Offset items = 1;
  Offset width = 0;
  Offset value_stride = width;  ///< From one row of values to the next.
  /// Nothing, or a number to divide each output row by. A row whose number is 0 is cleared.
  std::span<const double> divisors;
};

/// The row-major features [rows, count] and [cols, count] of linear attention.
template <class Real>
struct Features {
  const Real* queries = nullptr;
  const Real* keys = nullptr;
  Offset count = 0;
  Offset query_stride = count;
  Offset key_stride = count;
  /// Each output row's divisor is the sum of its weights.
  bool normalize = false;
};

class SumCode;

/// A schedule made ready to run, in which sums share as few buffers as their lifetimes allow.
/// Several threads may run it at once. Results have the same bits for any team.
class SumProgram {
 public:
  explicit SumProgram(Schedule schedule = {}, const Team& team = Team());

  template <class Real>
  void run(const Operands<Real>& operands, const Team& team) const;

  /// out[i] = Σⱼ A[i][j] (queries[i] · keys[j]) values[j], for one item.
  template <class Real>
  void attend(const Features<Real>& features, const Operands<Real>& operands,
              const Team& team) const;

  /// The product with a vector of ones.
  [[nodiscard]] const std::vector<double>& row_sums() const;

 private:
  std::shared_ptr<const SumCode> code_;
};

}  // namespace maskopt::linalg
