#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "maskopt/linalg/scan.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "water_level.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, Hits::kPadding>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// A Newton step this short crosses few breakpoints, so it is taken without another look.
constexpr float kShortStep = 0.02F;
// Newton's method may wander among outliers. After this many steps, selection brackets the level.
constexpr int kFreeSteps = 12;
constexpr int kMostSteps = 40;

struct Filling {
  float amount;
  float slope;  ///< How many hits are partly full.
};

HWY_INLINE Filling fill_to(const Hits& hits, float level) {
  const Floats tag;
  const auto offset = hn::Set(tag, 0.5F - level);
  const auto one = hn::Set(tag, 1.0F);
  auto sum = hn::Zero(tag);
  std::size_t partial = 0;
  for (Index at = 0; at < hits.count; at += static_cast<Index>(hn::Lanes(tag))) {
    const auto share = hn::Add(hn::Load(tag, hits.values.data() + at), offset);
    const auto wet = hn::Gt(share, hn::Zero(tag));
    sum = hn::Add(sum, hn::IfThenElseZero(wet, hn::Min(share, one)));
    partial += hn::CountTrue(tag, hn::And(wet, hn::Lt(share, one)));
  }
  return {hn::GetLane(hn::SumOfLanes(tag, sum)), static_cast<float>(partial)};
}

/// The nearest value above `level` if `sign` is 1, or below it if `sign` is −1.
HWY_INLINE float nearest(const Hits& hits, float level, float sign) {
  const Floats tag;
  const auto far = hn::Set(tag, kInfinity);
  auto best = far;
  for (Index at = 0; at < hits.count; at += static_cast<Index>(hn::Lanes(tag))) {
    const auto value = hn::Mul(hn::Load(tag, hits.values.data() + at), hn::Set(tag, sign));
    best = hn::Min(best, hn::IfThenElse(hn::Gt(value, hn::Set(tag, sign * level)), value, far));
  }
  return sign * hn::GetLane(hn::MinOfLanes(tag, best));
}

float value_of_rank(const Hits& hits, float rank) {
  std::vector<float> values(hits.values.begin(), hits.values.begin() + hits.count);
  const auto nth = values.begin() + static_cast<Index>(rank);
  std::nth_element(values.begin(), nth, values.end(), std::greater<>());
  return *nth;
}

HWY_INLINE void pad(Hits& hits) {
  hn::StoreU(hn::Set(Floats(), -kInfinity), Floats(), hits.values.data() + hits.count);
}

float find_level(Hits& hits, float amount) {
  pad(hits);
  if (hits.count == 0) return 0;
  if (amount >= static_cast<float>(hits.count)) return nearest(hits, -kInfinity, 1) - 0.5F;
  float low = -kInfinity;
  float high = kInfinity;
  float level = 0;
  for (int step = 0; step < kMostSteps; ++step) {
    const Filling filling = fill_to(hits, level);
    const float surplus = filling.amount - amount;
    if (surplus == 0) return level;
    (surplus > 0 ? low : high) = level;
    if (filling.slope > 0) {
      level += surplus / filling.slope;
      if (std::abs(surplus) <= kShortStep * filling.slope) return level;
    } else {
      const float sign = std::copysign(1.0F, surplus);
      level = nearest(hits, level, sign) + surplus - sign / 2;
    }
    if (step == kFreeSteps) {
      level = value_of_rank(hits, amount);
      low = level - 0.5F;
      high = level + 1.5F;
      level += 0.25F;
    } else if (!(low < level && level < high)) {
      level = std::isfinite(low + high) ? (low + high) / 2 : (surplus > 0 ? low : high);
    }
  }
  return level;
}

void split_hits(Hits& hits, float level, Hits& full) {
  pad(hits);
  const Floats tag;
  const hn::RebindToSigned<Floats> indices;
  const auto offset = hn::Set(tag, 0.5F - level);
  float* values = hits.values.data();
  Index* positions = hits.positions.data();
  Index* full_positions = full.positions.data();
  std::size_t partial = 0;
  std::size_t whole = 0;
  const Index count = hits.count;
  for (Index at = 0; at < count; at += static_cast<Index>(hn::Lanes(tag))) {
    const auto share = hn::Add(hn::Load(tag, values + at), offset);
    const auto position = hn::Load(indices, positions + at);
    const auto is_full = hn::Ge(share, hn::Set(tag, 1.0F));
    const auto is_partial = hn::AndNot(is_full, hn::Gt(share, hn::Zero(tag)));
    hn::StoreU(hn::Compress(position, hn::RebindMask(indices, is_full)), indices,
               full_positions + whole);
    hn::StoreU(hn::Compress(position, hn::RebindMask(indices, is_partial)), indices,
               positions + partial);
    hn::StoreU(hn::Compress(share, is_partial), tag, values + partial);
    whole += hn::CountTrue(tag, is_full);
    partial += hn::CountTrue(tag, is_partial);
  }
  hits.count = static_cast<Index>(partial);
  full.count = static_cast<Index>(whole);
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(find_level);
HWY_EXPORT(split_hits);

float water_level(Hits& hits, float amount) {
  return HWY_DYNAMIC_DISPATCH(find_level)(hits, amount);
}

void split_at_level(Hits& hits, float level, Hits& full) {
  HWY_DYNAMIC_DISPATCH(split_hits)(hits, level, full);
}

}  // namespace maskopt::linalg
#endif
