// Products with a decomposed mask: sum and mean message passing, and masked linear attention.
#pragma once

#include <limits>
#include <stop_token>

#include "maskopt/solvers/block_plan.hpp"
#include "maskopt/solvers/outcome.hpp"

namespace maskopt {

/// `items` row-major matrices, one after another.
template <class Real>
struct Stack {
  Real* data = nullptr;
  Offset rows = 0;
  Offset cols = 0;
  Offset items = 1;
  /// From one row to the next, also between items. 0 means `cols`, as it must be for an output.
  Offset stride = 0;

  [[nodiscard]] Offset step() const { return stride == 0 ? cols : stride; }
  [[nodiscard]] Offset size() const { return items * rows * cols; }
  [[nodiscard]] Real* row(Offset item, Offset i) const { return data + (item * rows + i) * step(); }
};

struct AggregateOptions {
  /// Multiply by Aᵀ.
  bool transpose = false;
  /// For `aggregate`: divide each row by its number of entries. An empty row is zero.
  bool mean = false;
  /// For `linear_attention`: divide each row by the sum of its weights, or clear it if that is 0.
  bool normalize = true;
  /// Drop the residual and apply the signed terms alone. Negative terms subtract, so a value may
  /// then disturb outputs that do not attend to it.
  bool approximate = false;

  /// 0 means OpenMP's default. The output does not depend on it, and 1 starts no thread.
  int threads = 0;
  /// In seconds.
  double time_limit = std::numeric_limits<double>::infinity();
  std::stop_token stop;
  ProgressCallback progress;
};

struct AggregateResult {
  /// Optimal for an exact product and feasible if a residual was dropped. With any other status
  /// the output is unfinished.
  Status status = Status::optimal;
  /// The Frobenius norm of the residual that was dropped.
  double mask_error = 0;
  double seconds = 0;
};

/// out = A · values for each item, in float or double. Throws std::invalid_argument if the shapes
/// do not fit or the two overlap.
template <class Real>
AggregateResult aggregate(const BlockPlan& plan, Stack<const Real> values, Stack<Real> out,
                          const AggregateOptions& options = {});

/// out[i] = Σⱼ A[i][j] (queries[i] · keys[j]) values[j], by default normalised. Queries and keys
/// are the features φ(Q) and φ(K). The work space is a few arrays the size of one item's inputs.
template <class Real>
AggregateResult linear_attention(const BlockPlan& plan, Stack<const Real> queries,
                                 Stack<const Real> keys, Stack<const Real> values, Stack<Real> out,
                                 const AggregateOptions& options = {});

}  // namespace maskopt
