#include "sum_attention_kernel.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sum_attention_kernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sum_convert-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {

// Entries that are weighed and added up before they join their row, which also limits rounding.
constexpr Index kChunk = 256;
// Keys, or vectors of values, in flight: enough to hide the latency of a multiplication.
constexpr int kInFlight = 4;
// So many vectors for each row of a strip fill three quarters of the registers.
constexpr int kVectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

template <class Real>
using LineTag = hn::CappedTag<Real, kLine<Real>>;

template <int kCount, class Real>
HWY_INLINE void weigh(const AttentionJob<Real>& job, const Real* query, const Index* columns,
                      Real* weights) {
  const LineTag<Real> tag;
  hn::Vec<LineTag<Real>> dots[kCount];  // NOLINT(modernize-avoid-c-arrays): keeps vector attributes
#pragma GCC unroll 4
  for (int k = 0; k < kCount; ++k) dots[k] = hn::Zero(tag);
  for (Offset f = 0; f < job.feature_stride; f += hn::Lanes(tag)) {
#pragma GCC unroll 4
    for (int k = 0; k < kCount; ++k) {
      const Real* key = job.keys + columns[k] * job.feature_stride;
      dots[k] = hn::MulAdd(hn::LoadU(tag, query + f), hn::LoadU(tag, key + f), dots[k]);
    }
  }
#pragma GCC unroll 4
  for (int k = 0; k < kCount; ++k) weights[k] = hn::GetLane(hn::SumOfLanes(tag, dots[k]));
}

/// Adds the weighted values to as many groups of kCount vectors as fit, and moves `at` past them.
template <int kCount, class Real>
HWY_INLINE void add_weighted(const AttentionJob<Real>& job, std::span<const Index> columns,
                             const Real* weights, Real* out, Offset& at) {
  const LineTag<Real> tag;
  const Offset lanes = hn::Lanes(tag);
  for (; at + kCount * lanes <= job.stride; at += kCount * lanes) {
    hn::Vec<LineTag<Real>> sums[kCount];  // NOLINT(modernize-avoid-c-arrays): as above
#pragma GCC unroll 4
    for (int k = 0; k < kCount; ++k) sums[k] = hn::Zero(tag);
    for (std::size_t entry = 0; entry < columns.size(); ++entry) {
      const auto weight = hn::Set(tag, weights[entry]);
      const Real* from = job.values + columns[entry] * job.stride + at;
#pragma GCC unroll 4
      for (int k = 0; k < kCount; ++k) {
        sums[k] = hn::MulAdd(weight, hn::LoadU(tag, from + k * lanes), sums[k]);
      }
    }
#pragma GCC unroll 4
    for (int k = 0; k < kCount; ++k) {
      Real* to = out + at + k * lanes;
      hn::StoreU(hn::Add(sums[k], hn::LoadU(tag, to)), tag, to);
    }
  }
}

template <class Real>
HWY_INLINE Real sum_of(const Real* numbers, Offset count) {
  const LineTag<Real> tag;
  auto sums = hn::Zero(tag);
  Offset at = 0;
  for (; at + Offset{hn::MaxLanes(tag)} <= count; at += hn::Lanes(tag)) {
    sums = hn::Add(sums, hn::LoadU(tag, numbers + at));
  }
  return std::accumulate(numbers + at, numbers + count, hn::GetLane(hn::SumOfLanes(tag, sums)));
}

/// Sets each row of the block to the sum over its listed entries.
template <class Real>
HWY_NOINLINE void set_by_entries(const AttentionJob<Real> job, const AttentionBlock& block) {
  std::array<Real, kChunk> weights;
  for (Index r = 0; r < block.listed.rows; ++r) {
    const Real* query = job.queries + block.rows[r] * job.feature_stride;
    Real* out = job.out + block.rows[r] * job.stride;
    std::fill_n(out, job.stride, 0);
    double total = 0;
    for (std::span<const Index> left = block.listed.row(r); !left.empty();) {
      const std::span<const Index> columns = left.first(std::min<std::size_t>(left.size(), kChunk));
      left = left.subspan(columns.size());
      std::size_t k = 0;
      for (; k + kInFlight <= columns.size(); k += kInFlight) {
        weigh<kInFlight>(job, query, &columns[k], &weights[k]);
      }
      for (; k < columns.size(); ++k) weigh<1>(job, query, &columns[k], &weights[k]);
      Offset at = 0;
      add_weighted<kInFlight>(job, columns, weights.data(), out, at);
      add_weighted<2>(job, columns, weights.data(), out, at);
      add_weighted<1>(job, columns, weights.data(), out, at);
      total += sum_of(weights.data(), std::ssize(columns));
    }
    job.totals[block.rows[r]] = total;
  }
}

/// For each of `rows` rows r, to[r][c] becomes, or gains, the sum over t in `terms` of
/// left[r][t × left_stride] × right[t × right_stride + c].
template <class Real>
struct Product {
  int rows = 0;
  std::span<const Index> terms;
  Offset left_stride = 1;
  const Real* right = nullptr;
  Offset right_stride = 0;
  Offset width = 0;
  bool adds = false;
  /// Every row of a strip is computed, so all of `left` must be readable.
  std::array<const Real*, kStrip> left;
  std::array<Real*, kStrip> to;
};

/// Works on as many groups of kCount vectors as fit, and moves `at` past them. If kMasked, row r
/// skips the terms that are not in bits[r], which changes no bit unless a number is not finite.
template <int kCount, bool kMasked, class Real>
HWY_INLINE void multiply_groups(const Product<Real>& product, const std::uint64_t* bits,
                                Offset& at) {
  constexpr int kSums = kStrip * kCount;
  const LineTag<Real> tag;
  const Offset lanes = hn::Lanes(tag);
  for (; at + kCount * lanes <= product.width; at += kCount * lanes) {
    hn::Vec<LineTag<Real>> sums[kSums];  // NOLINT(modernize-avoid-c-arrays): as above
#pragma GCC unroll 24
    for (int k = 0; k < kSums; ++k) sums[k] = hn::Zero(tag);
    for (const Index t : product.terms) {
      const Real* right = product.right + t * product.right_stride + at;
#pragma GCC unroll 24
      for (int k = 0; k < kSums; ++k) {
        if (kMasked && (bits[k / kCount] >> t) % 2 == 0) continue;
        sums[k] = hn::MulAdd(hn::Set(tag, product.left[k / kCount][t * product.left_stride]),
                             hn::LoadU(tag, right + k % kCount * lanes), sums[k]);
      }
    }
#pragma GCC unroll 24
    for (int k = 0; k < kSums; ++k) {
      if (k / kCount >= product.rows) continue;
      Real* to = product.to[k / kCount] + at + k % kCount * lanes;
      hn::StoreU(product.adds ? hn::Add(sums[k], hn::LoadU(tag, to)) : sums[k], tag, to);
    }
  }
}

template <class Real>
HWY_NOINLINE void multiply(const Product<Real>& product) {
  Offset at = 0;
  multiply_groups<kVectors, false>(product, nullptr, at);
  if constexpr (kVectors > 2) multiply_groups<2, false>(product, nullptr, at);
  multiply_groups<1, false>(product, nullptr, at);
}

template <class Real>
void turn_keys(const AttentionJob<Real>& job, Index tile) {
  const Offset first = Offset{tile} * kTileKeys;
  const Offset count = std::min<Offset>(kTileKeys, job.cols - first);
  for (Offset f = 0; f < job.features; ++f) {
    Real* to = job.turned_keys + first * job.features + f * kTileKeys;
    const Real* from = job.keys + first * job.feature_stride + f;
    for (Offset j = 0; j < count; ++j) to[j] = from[j * job.feature_stride];
    std::fill(to + count, to + kTileKeys, 0);
  }
  const LineTag<Real> tag;
  auto finite = hn::Eq(hn::Zero(tag), hn::Zero(tag));
  for (Offset at = 0; at < count * job.stride; at += hn::Lanes(tag)) {
    finite = hn::And(finite, hn::IsFinite(hn::LoadU(tag, job.values + first * job.stride + at)));
  }
  job.is_finite[tile] = hn::AllTrue(tag, finite);
}

template <class Real>
void add_tile(const AttentionJob<Real>& job, const AttentionBlock& block,
              const AttentionBlock::Tile& tile) {
  const LineTag<Real> tag;
  const int rows = std::min<int>(kStrip, block.listed.rows - tile.first_row);
  alignas(kLineBytes) std::array<std::array<Real, kTileKeys>, kStrip> weights;
  Product<Real> weighing{.rows = kStrip,
                         .terms = job.counting.first(job.features),
                         .right = job.turned_keys + tile.first_key * job.features,
                         .right_stride = kTileKeys,
                         .width = kTileKeys};
  Product<Real> adding{.rows = rows,
                       .terms = job.counting.first(std::min(kTileKeys, job.cols - tile.first_key)),
                       .right = job.values + tile.first_key * job.stride,
                       .right_stride = job.stride,
                       .width = job.stride,
                       .adds = true};
  for (int r = 0; r < kStrip; ++r) {
    const Index i = block.rows[tile.first_row + std::min(r, rows - 1)];
    weighing.left[r] = job.queries + i * job.feature_stride;
    adding.left[r] = weighing.to[r] = weights[r].data();
    adding.to[r] = job.out + i * job.stride;
  }
  multiply(weighing);
  for (int r = 0; r < rows; ++r) {
    for (Offset at = 0; at < kTileKeys; at += hn::Lanes(tag)) {
      // Highway reads the bits byte by byte, lowest first.
      const std::uint64_t rest = tile.bits[r] >> at;
      const std::array<std::uint8_t, 8> bytes{static_cast<std::uint8_t>(rest),
                                              static_cast<std::uint8_t>(rest >> 8U)};
      const auto attends = hn::LoadMaskBits(tag, bytes.data());
      hn::Store(hn::IfThenElseZero(attends, hn::Load(tag, &weights[r][at])), tag, &weights[r][at]);
    }
    job.totals[block.rows[tile.first_row + r]] += sum_of(weights[r].data(), kTileKeys);
  }
  if (job.is_finite[tile.first_key / kTileKeys] != 0) {
    multiply(adding);
  } else {
    // A weight of zero would spread a NaN.
    Offset at = 0;
    multiply_groups<1, true>(adding, tile.bits.data(), at);
  }
}

template <class Real>
void sum_leaf(const AttentionJob<Real>& job, Index leaf) {
  Real* const rows = job.leaves + leaf * job.state_stride;
  Product<Real> product{.terms = job.code.leaves.row(leaf),
                        .left_stride = job.feature_stride,
                        .right = job.values,
                        .right_stride = job.stride,
                        .width = job.stride};
  for (Offset f = job.first; f < job.end; f += kStrip) {
    product.rows = static_cast<int>(std::min<Offset>(kStrip, job.end - f));
    for (int r = 0; r < kStrip; ++r) {
      const Offset feature = std::min(f + r, job.end - 1);
      product.left[r] = job.keys + feature;
      product.to[r] = rows + (feature - job.first) * job.stride;
    }
    multiply(product);
  }
  const LineTag<Real> tag;
  Real* const key_sums = rows + (job.end - job.first) * job.stride;
  for (Offset f = job.first; f < job.end; f += hn::Lanes(tag)) {
    auto sum = hn::Zero(tag);
    for (const Index j : product.terms) {
      sum = hn::Add(sum, hn::LoadU(tag, job.keys + j * job.feature_stride + f));
    }
    hn::Store(sum, tag, key_sums + (f - job.first));
  }
}

template <class Real>
void add_state(const AttentionJob<Real>& job, const AttentionBlock::Use& use) {
  const LineTag<Real> tag;
  const Offset count = job.end - job.first;
  Product<Real> product{.rows = use.count,
                        .terms = job.counting.first(count),
                        .right = job.states + use.state * job.state_stride,
                        .right_stride = job.stride,
                        .width = job.stride,
                        .adds = true};
  for (int r = 0; r < kStrip; ++r) {
    const Index i = use.rows[std::min(r, use.count - 1)];
    product.left[r] = job.queries + i * job.feature_stride + job.first;
    product.to[r] = job.out + i * job.stride;
  }
  multiply(product);
  const Real* key_sums = product.right + count * job.stride;
  for (int r = 0; r < use.count; ++r) {
    auto dot = hn::Zero(tag);
    for (Offset f = 0; f < count; f += hn::Lanes(tag)) {
      dot = hn::MulAdd(hn::LoadU(tag, product.left[r] + f), hn::Load(tag, key_sums + f), dot);
    }
    job.totals[use.rows[r]] += hn::GetLane(hn::SumOfLanes(tag, dot));
  }
}

template <class Real>
void attend_rows(const AttentionJob<Real>& job, const AttentionBlock& block) {
  if (job.first == 0) {
    set_by_entries(job, block);
    for (const AttentionBlock::Tile& tile : block.tiles) add_tile(job, block, tile);
  }
  for (const AttentionBlock::Use& use : block.uses) add_state(job, use);
  if (job.end < job.features || job.divisors == nullptr) return;
  const LineTag<Real> tag;
  for (const Index i : block.rows) {
    const auto divisor = static_cast<Real>(job.divisors[i]);
    for (Real *out = job.out + i * job.stride, *end = out + job.stride; out < end;
         out += hn::Lanes(tag)) {
      hn::StoreU(divided(tag, hn::LoadU(tag, out), divisor), tag, out);
    }
  }
}

template <class Real>
void run_stage_of(const AttentionJob<Real>& job, AttentionStage stage, Index number) {
  if (stage == AttentionStage::turn_keys) turn_keys(job, number);
  if (stage == AttentionStage::sum_leaf) sum_leaf(job, number);
  if (stage == AttentionStage::attend_rows) attend_rows(job, job.code.blocks[number]);
}

void float_stage(const AttentionJob<float>& job, AttentionStage stage, Index number) {
  run_stage_of(job, stage, number);
}

void double_stage(const AttentionJob<double>& job, AttentionStage stage, Index number) {
  run_stage_of(job, stage, number);
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(float_stage);
HWY_EXPORT(double_stage);

void run_stage(const AttentionJob<float>& job, AttentionStage stage, Index number) {
  HWY_DYNAMIC_DISPATCH(float_stage)(job, stage, number);
}

void run_stage(const AttentionJob<double>& job, AttentionStage stage, Index number) {
  HWY_DYNAMIC_DISPATCH(double_stage)(job, stage, number);
}

}  // namespace maskopt::linalg
#endif
