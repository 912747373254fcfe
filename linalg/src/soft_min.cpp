#include "maskopt/linalg/soft_min.hpp"

#include <array>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "soft_min.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// 2^power for powers that give a normal number, to about ten units of rounding. It takes half the
/// time of Highway's Exp, which serves every argument.
template <class Tag>
HWY_INLINE hn::Vec<Tag> power_of_two(Tag tag, hn::Vec<Tag> power) {
  using Real = hn::TFromD<Tag>;
  constexpr int kMantissa = std::numeric_limits<Real>::digits - 1;
  constexpr int kDegree = sizeof(Real) == sizeof(float) ? 6 : 12;
  constexpr auto kTaylor = [] {
    std::array<double, kDegree + 1> terms{1};
    for (int k = 1; k <= kDegree; ++k) terms[k] = terms[k - 1] * std::numbers::ln2 / k;
    return terms;
  }();
  // Adding this leaves the nearest whole number in the lowest bits.
  const auto rounder = hn::Set(tag, static_cast<Real>(std::int64_t{3} << (kMantissa - 1)));
  const auto shifted = hn::Add(power, rounder);
  const auto fraction = hn::Sub(power, hn::Sub(shifted, rounder));
  auto sum = hn::Set(tag, static_cast<Real>(kTaylor[kDegree]));
  for (int k = kDegree - 1; k >= 0; --k) {
    sum = hn::MulAdd(sum, fraction, hn::Set(tag, static_cast<Real>(kTaylor[k])));
  }
  const hn::RebindToUnsigned<Tag> bits;
  const auto exponent = hn::ShiftLeft<kMantissa>(hn::BitCast(bits, shifted));
  return hn::BitCast(tag, hn::Add(hn::BitCast(bits, sum), exponent));
}

// Plain loops, which the compiler vectorises for each target.
template <class Real, class Value>
HWY_INLINE void write_gains(const Value* HWY_RESTRICT values, const Row& row,
                            const SoftScale& scale, const Real* HWY_RESTRICT potential,
                            Real* HWY_RESTRICT gains) {
  using Wide = decltype(Real{} + Value{});
  const auto base = static_cast<Wide>(static_cast<Value>(scale.base));
  const auto sign = static_cast<Wide>(scale.sign);
  const Index length = row.length;
  const Index* columns = row.columns;
  if (columns == nullptr) {
    for (Index at = 0; at < length; ++at) {
      gains[at] = static_cast<Real>(base - sign * values[at]) + potential[at];
    }
    return;
  }
  for (Index at = 0; at < length; ++at) {
    gains[at] = static_cast<Real>(base - sign * values[at]) + potential[columns[at]];
  }
}

template <class Real>
HWY_INLINE SoftMin soft_min_as(const Row& row, const SoftScale& scale, const Real* potential,
                               Real* weights) {
  const hn::CappedTag<Real, kSoftPadding> tag;
  const auto lanes = static_cast<Index>(hn::Lanes(tag));
  const Index length = row.length;
  double base = scale.base;
  if (const auto* const* narrow = std::get_if<const float*>(&row.values)) {
    write_gains(*narrow, row, scale, potential, weights);
    base = static_cast<float>(base);
  } else {
    write_gains(std::get<const double*>(row.values), row, scale, potential, weights);
  }
  auto top = hn::Set(tag, -std::numeric_limits<Real>::infinity());
  hn::StoreU(top, tag, weights + length);
  // Two chains of maxima hide each other's latency.
  auto other = hn::LoadU(tag, weights + (length == 0 ? 0 : (length - 1) / lanes * lanes));
  for (Index at = 0; at + lanes < length; at += 2 * lanes) {
    top = hn::Max(top, hn::LoadU(tag, weights + at));
    other = hn::Max(other, hn::LoadU(tag, weights + at + lanes));
  }
  top = hn::MaxOfLanes(tag, hn::Max(top, other));

  // Denormal numbers are slow, so weights stop well short of them.
  const auto floor = hn::Set(tag, sizeof(Real) == sizeof(float) ? -72 : -720);
  const auto sharpness = hn::Set(tag, static_cast<Real>(std::numbers::log2e / scale.temperature));
  auto sum = hn::Zero(tag);
  for (Index at = 0; at < length; at += lanes) {
    const auto power = hn::Mul(hn::Sub(hn::LoadU(tag, weights + at), top), sharpness);
    const auto alive = hn::Gt(power, floor);
    const auto weight = hn::IfThenElseZero(alive, power_of_two(tag, power));
    hn::StoreU(weight, tag, weights + at);
    sum = hn::Add(sum, weight);
  }
  return {base - hn::GetLane(top), hn::GetLane(hn::SumOfLanes(tag, sum))};
}

template <class Real>
HWY_INLINE void add_as(const Row& row, const Real* HWY_RESTRICT weights, Real factor,
                       Real* HWY_RESTRICT sums) {
  const Index length = row.length;
  if (row.columns == nullptr) {
    for (Index at = 0; at < length; ++at) sums[at] += factor * weights[at];
  } else {
    for (Index at = 0; at < length; ++at) sums[row.columns[at]] += factor * weights[at];
  }
}

SoftMin soft_min32(const Row& row, const SoftScale& scale, const float* potential, float* weights) {
  return soft_min_as(row, scale, potential, weights);
}
SoftMin soft_min64(const Row& row, const SoftScale& scale, const double* potential,
                   double* weights) {
  return soft_min_as(row, scale, potential, weights);
}
void add32(const Row& row, const float* weights, float factor, float* sums) {
  add_as(row, weights, factor, sums);
}
void add64(const Row& row, const double* weights, double factor, double* sums) {
  add_as(row, weights, factor, sums);
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(soft_min32);
HWY_EXPORT(soft_min64);
HWY_EXPORT(add32);
HWY_EXPORT(add64);

template <>
SoftMin soft_min(const Row& row, const SoftScale& scale, const float* potential, float* weights) {
  return HWY_DYNAMIC_DISPATCH(soft_min32)(row, scale, potential, weights);
}
template <>
SoftMin soft_min(const Row& row, const SoftScale& scale, const double* potential, double* weights) {
  return HWY_DYNAMIC_DISPATCH(soft_min64)(row, scale, potential, weights);
}
template <>
void add_weights(const Row& row, const float* weights, float factor, float* sums) {
  HWY_DYNAMIC_DISPATCH(add32)(row, weights, factor, sums);
}
template <>
void add_weights(const Row& row, const double* weights, double factor, double* sums) {
  HWY_DYNAMIC_DISPATCH(add64)(row, weights, factor, sums);
}

}  // namespace maskopt::linalg
#endif
