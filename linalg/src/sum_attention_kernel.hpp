#pragma once

#include "sum_code.hpp"

namespace maskopt::linalg {

/// The numbers in a cache line.
template <class Real>
constexpr Offset kLine = kLineBytes / sizeof(Real);

/// One item's arrays, whose rows are a whole number of cache lines long.
template <class Real>
struct AttentionJob {
  const AttentionCode& code;
  Index cols = 0;
  Offset features = 0;
  const Real* queries = nullptr;
  const Real* keys = nullptr;
  Offset feature_stride = 0;
  const Real* values = nullptr;
  Real* out = nullptr;
  Offset stride = 0;  ///< Between the rows of both `values` and `out`.
  /// 0, 1, 2, ... up to the features and up to kTileKeys.
  std::span<const Index> counting;

  /// For each tile, its keys as [features, kTileKeys], and whether its values are all finite.
  Real* turned_keys = nullptr;
  std::uint8_t* is_finite = nullptr;

  /// The features that the leaves and the states now hold. Each is a row of `stride` numbers for
  /// every feature, and then the sum of the keys.
  Offset first = 0;
  Offset end = 0;
  Real* leaves = nullptr;
  const Real* states = nullptr;
  Offset state_stride = 0;

  /// Each row's sum of weights so far.
  double* totals = nullptr;
  /// Nothing, or what each row is divided by once the last feature is done.
  const double* divisors = nullptr;
};

enum class AttentionStage {
  turn_keys,    ///< Of one tile.
  sum_leaf,     ///< Of one leaf.
  attend_rows,  ///< Of one block.
};

void run_stage(const AttentionJob<float>& job, AttentionStage stage, Index number);
void run_stage(const AttentionJob<double>& job, AttentionStage stage, Index number);

}  // namespace maskopt::linalg
