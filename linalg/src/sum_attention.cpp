// Runs the code of sum_attention_code.hpp: leaves, then states, then the rows.
#include <algorithm>
#include <utility>

#include "maskopt/graph/memory.hpp"
#include "maskopt/linalg/buffer.hpp"
#include "sum_attention_kernel.hpp"

namespace maskopt::linalg {
namespace {

// Adding up the lanes of a dot product costs as much as reading this many cache lines.
constexpr Offset kCostOfDot = 4;
// Below this the fixed cost of a state decides. Chunks double from here, so they are whole strips.
constexpr Index kLeastChunk = 2 * kStrip;
// Rows that are read this often are first copied to where no vector straddles two cache lines.
constexpr Offset kReadsWorthAligning = 8;
// The leaves and states may take this much, or as much as the inputs. Past that they hold a panel
// of the features at a time.
constexpr Offset kSpareBytes = 8 << 20;

template <class Real>
Offset padded(Offset width) {
  return kLine<Real> * divide_up(width, kLine<Real>);
}

/// About the number of entries that cost as much as two uses of a state.
template <class Real>
Index chunk_for(Offset features, Offset width) {
  const Offset lines = divide_up(width, kLine<Real>);
  const Offset entry = divide_up(features, kLine<Real>) + lines + kCostOfDot;
  Index chunk = kLeastChunk;
  while (chunk * entry < features * lines) chunk *= 2;
  return chunk;
}

/// Calls body(0) to body(count − 1), each of which visits about `work` numbers.
template <class Body>
void for_each(Index count, Offset work, const Team& team, const Body& body) {
  const Blocks blocks = Blocks::split(count, count * work, 0);
  team.run(blocks.count, [&](int block) {
    for (Index at = blocks.begin(block); at < blocks.end(block); ++at) body(at);
  });
}

/// Hands out parts of one block, which the allocator keeps between calls. What is not needed is
/// never touched.
template <class Real>
class Room {
 public:
  explicit Room(Offset size) {
    require_memory(static_cast<double>(size) * sizeof(Real), "linear attention");
    numbers_.resize(size);
  }

  Real* take(Offset count) { return numbers_.data() + std::exchange(taken_, taken_ + count); }

  /// The matrix with contiguous rows that zeros pad to whole lines: itself, if that will do.
  const Real* in_lines(const Real* matrix, Index rows, Offset width, Offset given_stride,
                       bool align, const Team& team) {
    const Offset stride = padded<Real>(width);
    if (stride == width && stride == given_stride && (!align || is_aligned(matrix))) return matrix;
    Real* const copy = take(rows * stride);
    for_each(rows, stride, team, [&](Index i) {
      std::fill_n(std::copy_n(matrix + i * given_stride, width, copy + i * stride), stride - width,
                  0);
    });
    return copy;
  }

 private:
  Buffer<Real> numbers_;
  Offset taken_ = 0;
};

}  // namespace

template <class Real>
void SumProgram::attend(const Features<Real>& features, const Operands<Real>& operands,
                        const Team& team) const {
  const Index rows = code_->schedule().rows;
  const Index cols = code_->schedule().cols;
  const Offset count = features.count;
  const Offset width = operands.width;
  if (count == 0 || width == 0) {
    std::fill_n(operands.out, rows * width, 0);
    return;
  }
  const AttentionCode& code = code_->attention(chunk_for<Real>(count, width), team);
  const Offset stride = padded<Real>(width);
  const Offset feature_stride = padded<Real>(count);
  const Offset inputs = Offset{rows + cols} * (feature_stride + stride);
  const auto tiles = static_cast<Index>(code.has_tiles ? divide_up(cols, kTileKeys) : 0);
  const Offset sums = Offset{code.leaves.rows} + code.states;
  const Offset spare = std::max<Offset>(inputs, kSpareBytes / sizeof(Real));
  const Offset panel =
      std::min(count, padded<Real>(divide_up(count, 1 + sums * count * stride / spare)));
  const Offset state_stride = panel * stride + padded<Real>(panel);

  Room<Real> room(inputs + tiles * count * kTileKeys + sums * state_stride);
  const bool align = code.listed > kReadsWorthAligning * cols;
  const std::vector<Index> counting = indices(0, std::max(static_cast<Index>(count), kTileKeys));
  std::vector<std::uint8_t> is_finite(tiles);
  Buffer<double> totals(rows);
  Real* const states = room.take(code.states * state_stride);
  AttentionJob<Real> job{
      .code = code,
      .cols = cols,
      .features = count,
      .queries = room.in_lines(features.queries, rows, count, features.query_stride, false, team),
      .keys = room.in_lines(features.keys, cols, count, features.key_stride, align, team),
      .feature_stride = feature_stride,
      .values = room.in_lines(operands.values, cols, width, operands.value_stride, align, team),
      .out = stride == width ? operands.out : room.take(rows * stride),
      .stride = stride,
      .counting = counting,
      .turned_keys = room.take(tiles * count * kTileKeys),
      .is_finite = is_finite.data(),
      .leaves = room.take(code.leaves.rows * state_stride),
      .states = states,
      .state_stride = state_stride,
      .totals = totals.data(),
      .divisors = features.normalize ? totals.data() : operands.divisors.data()};

  const auto run_all = [&](AttentionStage stage, Offset tasks) {
    team.run(static_cast<int>(tasks), [&](int number) { run_stage(job, stage, number); });
  };
  run_all(AttentionStage::turn_keys, tiles);
  for (; job.first < count; job.first = job.end) {
    job.end = std::min(job.first + panel, count);
    run_all(AttentionStage::sum_leaf, code.leaves.rows);
    if (code.states > 0) code.sums.run(Operands<Real>{job.leaves, states, 1, state_stride}, team);
    run_all(AttentionStage::attend_rows, std::ssize(code.blocks));
  }
  if (job.out == operands.out) return;
  for_each(rows, width, team,
           [&](Index i) { std::copy_n(job.out + i * stride, width, operands.out + i * width); });
}

template void SumProgram::attend(const Features<float>&, const Operands<float>&, const Team&) const;
template void SumProgram::attend(const Features<double>&, const Operands<double>&,
                                 const Team&) const;

}  // namespace maskopt::linalg
