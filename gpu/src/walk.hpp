// How a launch covers a mask: one warp for each piece of each head, head after head, so that the
// rows being gathered at any moment are those of one head and stay in the second-level cache.
#pragma once

#include "arguments.hpp"
#include "divisor.hpp"
#include "maskopt/gpu/mask.hpp"

namespace maskopt::gpu {

// Small blocks let a multiprocessor refill soon after its warps finish.
constexpr int kWalkWarps = 4;
constexpr int kWalkThreads = kWalkWarps * kWarp;

enum class Along { rows, columns };

/// A grid of `batch` × `heads` × `blocks_per_head` blocks.
struct Blocks {
  Blocks() = default;
  Blocks(Index batch, Index heads, Index warps_per_head);

  [[nodiscard]] Grid grid(const char* name, Stream stream) const {
    return {name, count, kWalkThreads, stream};
  }

  Divisor heads;
  Divisor blocks_per_head;
  unsigned count = 0;
};

struct Walk {
  detail::Lines<detail::DeviceList> lines;
  Index batch;
  Index heads;
  Blocks blocks;
  Divisor heads_per_key;
  Divisor heads_per_mask;
  /// 0 if all batch items share their masks.
  Index masks_per_item;
  /// How many heads add up to one head of the output.
  Index heads_per_sum;
  /// Pieces numbered below this leave their sums in the workspace, for `merge` to add up.
  Index partial_pieces;
  /// 2^lane_bits neighbouring lanes hold one row between them.
  int lane_bits;

  [[nodiscard]] Offset partial_count() const {
    return checked_product(Offset{batch} * heads, partial_pieces);
  }
};

/// `row_side` and `column_side` are the shapes of a tensor with a row for each row of the mask, and
/// of one with a row for each column.
Walk plan_walk(const DeviceMask& mask, Along along, Type type, const Shape& row_side,
               const Shape& column_side);

/// The shape that a tensor on one side of the mask must have.
Shape shape_along(const DeviceMask& mask, Along along, const Walk& walk, Index width);

/// Where the sums of a walk go.
struct Sums {
  Rows out;
  /// [batch, heads, partial_pieces, pitch]
  float* partials;
  Index pitch;
};

/// Takes room for the partial sums. The caller sets `out`.
Sums take_sums(Arena& arena, const Walk& walk, Index width);

/// For each query, or in `partial` for each partial piece, the log of its sum of weights.
struct LogSums {
  float* out;
  float* partial;
};

/// Adds up the partial sums of each line in a fixed order. With `log_sums` they are means, and are
/// averaged by their weights.
void merge(const Operands& operands, const Walk& walk, const Sums& sums, const LogSums& log_sums,
           Stream stream);

}  // namespace maskopt::gpu
