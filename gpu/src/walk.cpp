#include "walk.hpp"

#include <algorithm>

namespace maskopt::gpu {
namespace {

// A warp holds this many float32 at one packet a lane.
constexpr Index kWidestRow = 128;
// A whole packet of any type fits in a partial sum whose pitch is a multiple of this.
constexpr Index kPitchStep = 8;

/// How many of `heads` each of `fewer` serves.
Divisor share(Index heads, Index fewer, const char* name) {
  if (heads == 0) return {};
  if (fewer <= 0 || heads % fewer != 0) {
    refuse(name + (" " + std::to_string(fewer)) + " heads, which does not divide " +
           std::to_string(heads));
  }
  return Divisor(heads / fewer);
}

}  // namespace

Blocks::Blocks(Index batch, Index heads, Index warps_per_head)
    : heads(heads),
      blocks_per_head(static_cast<Index>(divide_up(warps_per_head, kWalkWarps))),
      count(checked_product(checked_product(batch, heads), blocks_per_head.value)) {}

Walk plan_walk(const DeviceMask& mask, Along along, Type type, const Shape& row_side,
               const Shape& column_side) {
  const bool by_column = along == Along::columns;
  if (by_column && mask.transpose == Transpose::none) {
    refuse("the mask was prepared without its transpose");
  }
  if (mask.batch != 1 && mask.batch != row_side.batch) {
    refuse("the mask has a batch of " + std::to_string(mask.batch) + ", not 1 or " +
           std::to_string(row_side.batch));
  }
  const Index width = std::max(row_side.width, column_side.width);
  if (std::min(row_side.width, column_side.width) < 1 || width > kWidestRow) {
    refuse("a head's width must be from 1 to " + std::to_string(kWidestRow));
  }

  Walk walk{by_column ? mask.by_column : mask.by_row, row_side.batch, row_side.heads};
  const detail::LineCounts& counts = walk.lines.counts;
  walk.blocks = {walk.batch, walk.heads, counts.pieces};
  walk.heads_per_key = share(walk.heads, column_side.heads, "the keys have");
  walk.heads_per_mask = share(walk.heads, mask.heads, "the mask has");
  walk.masks_per_item = mask.batch == 1 ? 0 : mask.heads;
  walk.heads_per_sum = by_column ? walk.heads_per_key.value : 1;
  walk.partial_pieces = walk.heads_per_sum > 1 ? counts.pieces : counts.cut_pieces;
  while (static_cast<int>(sizeof(Packet) << walk.lane_bits) < width * size_of(type)) {
    ++walk.lane_bits;
  }
  return walk;
}

Shape shape_along(const DeviceMask& mask, Along along, const Walk& walk, Index width) {
  if (along == Along::rows) return {walk.batch, walk.heads, mask.by_row.counts.lines, width};
  return {walk.batch, walk.heads / walk.heads_per_key.value, mask.by_column.counts.lines, width};
}

Sums take_sums(Arena& arena, const Walk& walk, Index width) {
  const auto pitch = static_cast<Index>(divide_up(width, kPitchStep) * kPitchStep);
  return {{}, arena.take<float>(walk.partial_count() * pitch), pitch};
}

}  // namespace maskopt::gpu
