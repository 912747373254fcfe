// A·V and Aᵀ·V for a 0/1 matrix that is given as the schedule of a block plan.
//
// The schedule is cut into chains, in which each sum adds to the one before. A chain is a prefix
// sum, which a block of threads takes in parallel, so a product needs only a few launches however
// deep the schedule is. Nothing is subtracted or multiplied by zero: a value, even a NaN, reaches
// only the outputs that attend to it.
#pragma once

#include <vector>

#include "maskopt/gpu/tensor.hpp"

namespace maskopt::gpu {

/// The members of a linalg::Schedule, in host memory. Step s adds up inputs[step_start[s]] up to
/// inputs[step_start[s + 1]], where j < cols is row j of the values and cols + t is the sum of the
/// earlier step t. That sum is row targets[s] of the output, unless this is −1. Other rows are
/// zero.
struct ScheduleView {
  Index rows = 0;
  Index cols = 0;
  Index steps = 0;
  const Offset* step_start = nullptr;
  const Index* inputs = nullptr;
  const Index* targets = nullptr;
};

namespace detail {

struct Tile;

struct PlanSizes {
  Index rows = 0;
  Index cols = 0;
  /// How many sums pass from one launch to a later one.
  Index slots = 0;
  /// The number of tiles in each launch.
  std::vector<Index> phase_tiles;
};

}  // namespace detail

/// Points into the memory given to Plan::upload. Copy it freely.
struct DevicePlan {
  detail::PlanSizes sizes;
  const detail::Tile* tiles = nullptr;
};

class Plan {
 public:
  /// The plan of A or of Aᵀ, in linear time. Throws std::invalid_argument for a bad schedule.
  explicit Plan(const ScheduleView& schedule, bool transposed = false);
  Plan(Plan&&) noexcept;
  Plan& operator=(Plan&&) noexcept;
  ~Plan();

  /// The kernel launches of one product.
  [[nodiscard]] std::size_t launches() const { return sizes_.phase_tiles.size(); }
  [[nodiscard]] std::size_t device_bytes() const;
  /// Waits for the stream. Afterwards any stream may use the copy, and this object may go.
  [[nodiscard]] DevicePlan upload(Memory memory, Stream stream) const;

 private:
  detail::PlanSizes sizes_;
  std::vector<detail::Tile> tiles_;
};

std::size_t plan_product_bytes(const DevicePlan& plan, const ConstTensor& values);
/// Multiplies each of the matrices [batch, heads, cols, width] into [batch, heads, rows, width].
/// Any width will do.
void plan_product(const DevicePlan& plan, const ConstTensor& values, const Tensor& out,
                  Memory workspace, Stream stream);

}  // namespace maskopt::gpu
