#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <utility>

#include "sum_kernel.hpp"

namespace maskopt::linalg {
namespace {

// Threads that split a row take whole pairs of cache lines, which processors fetch together.
constexpr Offset kStripBytes = 128;
// Threads fight over a cache line that lies in two strips. That is seldom enough to bear if rows
// have this many bytes, or if each row written takes this much work.
constexpr Offset kLongRowBytes = 1024;
constexpr Offset kMuchWorkPerRow = 16;
// Steps are sorted by shape over about this many bytes of sums, which stay in the cache.
constexpr Offset kWindowBytes = 128 << 10;
// On longer rows a mispredicted branch costs less than sorting the steps loses in the cache.
constexpr Offset kLongestSortedBytes = 512;
// Wider strips than this would push the stored sums out of the cache.
constexpr Offset kWidestStripBytes = 2048;
// Where no sum is stored, this still bounds the time between two polls.
constexpr Offset kWidestPlainStripBytes = 16 << 10;
// Values that are read this often are first copied, if their vectors straddle cache lines or their
// rows lie so far apart that they compete for a few sets of the cache.
constexpr Offset kReadsWorthPacking = 6;
constexpr Offset kCrowdingStrideBytes = 1024;
// The copy and the stored sums should then fit the second-level cache, in strips of at least this.
constexpr Offset kPackedBytes = 512 << 10;
constexpr Offset kNarrowestPackedBytes = 256;
// A larger copy than this is never made.
constexpr Offset kLargestCopyBytes = 4 << 20;
// Operands that outgrow the last-level cache are limited by memory. The output is then written
// past the cache, and threads take strips of long rows, so that no value is fetched by two.
constexpr Offset kCacheBytes = 32 << 20;
constexpr Offset kUncachedStripBytes = 512;

Offset window_for(Offset row_bytes) {
  if (row_bytes > kLongestSortedBytes) return 0;
  // Powers of two, so that a plan keeps few layouts.
  return kWindowBytes /
         static_cast<Offset>(std::bit_ceil<std::uint64_t>(std::max(row_bytes, kLineBytes)));
}

/// The bytes of each row of values that a task should copy, or 0 if it reads them in place.
template <class Real>
Offset packed_strip(const Operands<Real>& operands, Index cols, const SumPart& part) {
  const Offset row_bytes = operands.width * Offset{sizeof(Real)};
  const Offset stride = operands.value_stride * Offset{sizeof(Real)};
  const bool straddles = stride % kLineBytes != 0 || !is_aligned(operands.values);
  if (row_bytes < kLineBytes || part.value_reads < kReadsWorthPacking * cols) return 0;
  const auto fitting = static_cast<std::uint64_t>(kPackedBytes / (Offset{cols} + part.slots + 1));
  const Offset strip = std::clamp(static_cast<Offset>(std::bit_floor(fitting)),
                                  kNarrowestPackedBytes, kWidestStripBytes);
  const bool crowds = stride % kCrowdingStrideBytes == 0 && stride > std::min(strip, row_bytes);
  const bool fits = cols * std::min(strip, row_bytes) <= kLargestCopyBytes;
  return (straddles || crowds) && fits ? strip : 0;
}

}  // namespace

SumProgram::SumProgram(Schedule schedule, const Team& team)
    : code_(std::make_shared<const SumCode>(std::move(schedule), team)) {}

const std::vector<double>& SumProgram::row_sums() const { return code_->row_sums(); }

template <class Real>
void SumProgram::run(const Operands<Real>& operands, const Team& team) const {
  const Offset items = operands.items;
  const Offset width = operands.width;
  if (items == 0 || width == 0) return;
  const Schedule& schedule = code_->schedule();
  const Offset row_bytes = width * Offset{sizeof(Real)};
  const bool aligned = row_bytes % kLineBytes == 0 && is_aligned(operands.out);
  const bool uncached = items * (schedule.rows + schedule.cols) * row_bytes >= kCacheBytes;
  const bool can_split_rows =
      row_bytes > kStripBytes &&
      (aligned || row_bytes >= kLongRowBytes || code_->work() >= kMuchWorkPerRow * schedule.rows);

  // Threads take items first, then parts, and last strips of the rows.
  const Offset free_strips = uncached ? std::max<Offset>(1, row_bytes / kUncachedStripBytes) : 1;
  const std::vector<SumPart>& parts = code_->parts(
      {divide_up(team.threads(), items * free_strips), can_split_rows, window_for(row_bytes)},
      team);
  const Offset count = std::ssize(parts);
  const Offset sharers = can_split_rows ? divide_up(team.threads(), items * count) : 1;
  constexpr Offset kUnit = kStripBytes / sizeof(Real);
  const Offset packed = packed_strip(operands, schedule.cols, parts.back());
  const Offset widest = parts.back().slots > 0 ? kWidestStripBytes : kWidestPlainStripBytes;
  const Offset strip = std::min(kUnit * divide_up(width, kUnit * sharers),
                                (packed > 0 ? packed : widest) / Offset{sizeof(Real)});
  const Offset strips = divide_up(width, strip);
  const Offset tasks = items * strips * count;
  if (tasks > std::numeric_limits<int>::max()) throw std::invalid_argument("too many values");
  const auto run_task = [&](int task) {
    const Offset column = task / count % strips * strip;
    const Offset item = task / count / strips;
    run_steps(SumTask<Real>{
        .part = parts[task % count],
        .team = team,
        .deep = code_->is_deep(),
        .stream = aligned && uncached,
        .packed_rows = packed > 0 ? schedule.cols : 0,
        .values = operands.values + item * schedule.cols * operands.value_stride + column,
        .out = operands.out + item * schedule.rows * width + column,
        .divisors = operands.divisors.empty() ? nullptr : operands.divisors.data(),
        .value_stride = operands.value_stride,
        .out_stride = width,
        .width = std::min(strip, width - column)});
  };
  team.run(static_cast<int>(tasks), std::cref(run_task));
}

template void SumProgram::run(const Operands<float>&, const Team&) const;
template void SumProgram::run(const Operands<double>&, const Team&) const;

}  // namespace maskopt::linalg
