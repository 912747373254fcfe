#include "edge_kernel.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "maskopt/linalg/buffer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "edge_kernel.cpp"
#include <hwy/foreach_target.h>
// These follow the header that repeats this file for each target.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A scatter holds three strips, which at this length fit sixteen registers.
constexpr int kStripVectors = 4;

/// The features from `first` up to `end` in a row, which need not fill their last vector.
struct Span {
  Offset first;
  Offset end;
};

/// kCount vectors of one row of features, which stay in registers. The last one ends with the span,
/// and so may repeat some lanes of the one before.
template <int kCount, class Tag>
struct FeatureStrip {
  using Real = hn::TFromD<Tag>;
  static constexpr Offset kLanes = hn::MaxLanes(Tag());

  explicit FeatureStrip(Span span) : last(span.end - span.first - kLanes) {}

  Offset last;
  hn::Vec<Tag> part[kCount];  // NOLINT(modernize-avoid-c-arrays): keeps vector attributes

  [[nodiscard]] HWY_INLINE Offset start(int k) const {
    return k < std::max(kCount - 1, 1) ? k * kLanes : last;
  }
  HWY_INLINE void load(const Real* from) {
    for (int k = 0; k < kCount; ++k) part[k] = hn::LoadU(Tag(), from + start(k));
  }
  HWY_INLINE void store(Real* to) const {
    for (int k = 0; k < kCount; ++k) hn::StoreU(part[k], Tag(), to + start(k));
  }
  HWY_INLINE void clear_repeated() {
    const auto repeated = hn::FirstN(Tag(), (kCount - 1) * kLanes - last);
    part[kCount - 1] = hn::IfThenZeroElse(repeated, part[kCount - 1]);
  }
  HWY_INLINE void clear() {
    for (int k = 0; k < kCount; ++k) part[k] = hn::Zero(Tag());
  }
  HWY_INLINE void multiply(Real factor) {
    for (int k = 0; k < kCount; ++k) part[k] = hn::Mul(part[k], hn::Set(Tag(), factor));
  }
  HWY_INLINE void add(Real factor, const FeatureStrip& other) {
    const auto weight = hn::Set(Tag(), factor);
    for (int k = 0; k < kCount; ++k) part[k] = hn::MulAdd(weight, other.part[k], part[k]);
  }

  /// Products with the rows of kEdges keys, each summed into an equal run of the lanes. With an
  /// edge for every lane, a dot product costs two shuffles where a sum across lanes would take
  /// four.
  template <int kEdges>
  HWY_INLINE hn::Vec<Tag> dots(const Real* keys, Offset stride, const Index* columns) const {
    if constexpr (kEdges == 1) {
      const Real* key = keys + *columns * stride;
      auto sum = hn::Mul(part[0], hn::LoadU(Tag(), key));
      for (int k = 1; k < kCount; ++k) {
        sum = hn::MulAdd(part[k], hn::LoadU(Tag(), key + start(k)), sum);
      }
      return sum;
    } else {
      const auto low = dots<kEdges / 2>(keys, stride, columns);
      const auto high = dots<kEdges / 2>(keys, stride, columns + kEdges / 2);
      // Unqualified, because the scalar target lacks them.
      return hn::Add(ConcatEven(Tag(), high, low), ConcatOdd(Tag(), high, low));
    }
  }
};

/// The first strip writes the edges, and later ones add to them.
template <int kCount, class Tag, class Real>
HWY_NOINLINE void sample_strip(Tag tag, const EdgePass<Real> pass, const Span span) {
  constexpr Offset kLanes = hn::MaxLanes(Tag());
  const Real* keys = pass.second + span.first;
  const auto scale = hn::Set(tag, pass.scale);
  for (Index i = pass.first_row; i < pass.end_row; ++i) {
    FeatureStrip<kCount, Tag> query(span);
    query.load(pass.first + i * pass.width + span.first);
    query.clear_repeated();
    const Offset end = pass.row_start[i + 1];
    for (Offset e = pass.row_start[i]; e < end; e += kLanes) {
      const Offset count = std::min(kLanes, end - e);
      const Index* columns = pass.columns + e;
      std::array<Index, kLanes> last;
      if (count < kLanes) {
        for (Offset k = 0; k < kLanes; ++k) last[k] = columns[std::min(k, count - 1)];
        columns = last.data();
      }
      const auto dots = hn::Mul(scale, query.template dots<kLanes>(keys, pass.width, columns));
      Real* out = pass.out + e;
      if (count == kLanes) {
        hn::StoreU(span.first == 0 ? dots : hn::Add(dots, hn::LoadU(tag, out)), tag, out);
      } else {
        std::array<Real, kLanes> lanes;
        hn::StoreU(dots, tag, lanes.data());
        for (Offset k = 0; k < count; ++k) out[k] = span.first == 0 ? lanes[k] : lanes[k] + out[k];
      }
    }
  }
}

template <int kCount, class Tag, class Real>
HWY_NOINLINE void gather_strip(Tag /*tag*/, const EdgePass<Real> pass, const Span span) {
  const Real* keys = pass.second + span.first;
  for (Index i = pass.first_row; i < pass.end_row; ++i) {
    FeatureStrip<kCount, Tag> sum(span);
    sum.clear();
    for (Offset e = pass.row_start[i], end = pass.row_start[i + 1]; e < end; ++e) {
      FeatureStrip<kCount, Tag> key(span);
      key.load(keys + pass.columns[e] * pass.width);
      sum.add(pass.first[e], key);
    }
    sum.multiply(pass.scale);
    sum.store(pass.out + i * pass.width + span.first);
  }
}

template <int kCount, class Tag, class Real>
HWY_NOINLINE void scatter_strip(Tag /*tag*/, const EdgePass<Real> pass, const Span span) {
  Real* keys = pass.out + span.first;
  for (Index i = pass.first_row; i < pass.end_row; ++i) {
    FeatureStrip<kCount, Tag> query(span);
    query.load(pass.second + i * pass.width + span.first);
    query.multiply(pass.scale);
    for (Offset e = pass.row_start[i], end = pass.row_start[i + 1]; e < end; ++e) {
      const Index j = pass.columns[e];
      if (j < pass.first_key || j >= pass.end_key) continue;
      FeatureStrip<kCount, Tag> sum(span);
      sum.load(keys + j * pass.width);
      sum.add(pass.first[e], query);
      sum.store(keys + j * pass.width);
    }
  }
}

/// Runs a product on a span of at most kCount vectors.
template <int kCount, class Tag, class Real>
void multiply_strip(Tag tag, const EdgePass<Real>& pass, Span span) {
  if constexpr (kCount > 1) {
    if (span.end - span.first <= (kCount - 1) * FeatureStrip<kCount, Tag>::kLanes) {
      multiply_strip<kCount - 1>(tag, pass, span);
      return;
    }
  }
  if (pass.step == EdgeStep::sample) sample_strip<kCount>(tag, pass, span);
  if (pass.step == EdgeStep::gather) gather_strip<kCount>(tag, pass, span);
  if (pass.step == EdgeStep::scatter) scatter_strip<kCount>(tag, pass, span);
}

/// Cuts the width into as few strips as can be, of the longest vectors that it fills.
template <int kCount, class Tag, class Real>
void multiply(Tag tag, const EdgePass<Real>& pass) {
  constexpr Offset kLanes = hn::MaxLanes(Tag());
  if constexpr (kLanes > 1) {
    if (pass.width < kLanes) {
      constexpr Offset kFewer = kLanes > 4 ? kLanes / 2 : 1;
      multiply<kLanes / kFewer>(hn::CappedTag<Real, kFewer>(), pass);
      return;
    }
  }
  for (Offset first = 0; first < pass.width;) {
    Offset end = std::min(first + kCount * kLanes, pass.width);
    // No strip may be shorter than a vector.
    if (end < pass.width && pass.width - end < kLanes) end -= kLanes;
    multiply_strip<kCount>(tag, pass, {first, end});
    first = end;
  }
}

template <class Real>
void softmax_rows(const EdgePass<Real>& pass) {
  const hn::ScalableTag<Real> tag;
  const auto lanes = static_cast<Offset>(hn::Lanes(tag));
  const auto lowest = hn::Set(tag, -std::numeric_limits<Real>::infinity());
  // Denormal numbers are slow, so weights stop well short of them.
  const auto floor = hn::Set(tag, sizeof(Real) == sizeof(float) ? -69 : -660);
  Buffer<Real> padded;
  for (Index i = pass.first_row; i < pass.end_row; ++i) {
    const Offset length = pass.row_start[i + 1] - pass.row_start[i];
    padded.resize(length + lanes);
    Real* row = padded.data();
    std::copy_n(pass.first + pass.row_start[i], length, row);
    hn::StoreU(lowest, tag, row + length);
    auto top = lowest;
    for (Offset at = 0; at < length; at += lanes) top = hn::Max(top, hn::Load(tag, row + at));
    top = hn::MaxOfLanes(tag, top);
    auto sum = hn::Zero(tag);
    for (Offset at = 0; at < length; at += lanes) {
      const auto power = hn::Sub(hn::Load(tag, row + at), top);
      // Highway's Exp would turn a NaN into 0.
      const auto weight = hn::IfThenElse(hn::Gt(power, floor), hn::Exp(tag, hn::Max(power, floor)),
                                         hn::IfThenElseZero(hn::IsNaN(power), power));
      hn::Store(weight, tag, row + at);
      sum = hn::Add(sum, weight);
    }
    const Real share = 1 / hn::GetLane(hn::SumOfLanes(tag, sum));
    Real* HWY_RESTRICT out = pass.out + pass.row_start[i];
    for (Offset at = 0; at < length; ++at) out[at] = share * row[at];
  }
}

template <class Real>
void softmax_gradient_rows(const EdgePass<Real>& pass) {
  const hn::ScalableTag<Real> tag;
  const auto lanes = static_cast<Offset>(hn::Lanes(tag));
  const Real* HWY_RESTRICT weights = pass.first;
  const Real* HWY_RESTRICT upstream = pass.second;
  Real* HWY_RESTRICT out = pass.out;
  for (Index i = pass.first_row; i < pass.end_row; ++i) {
    const Offset end = pass.row_start[i + 1];
    Offset e = pass.row_start[i];
    auto sums = hn::Zero(tag);
    for (; e + lanes <= end; e += lanes) {
      sums = hn::MulAdd(hn::LoadU(tag, weights + e), hn::LoadU(tag, upstream + e), sums);
    }
    Real mean = hn::GetLane(hn::SumOfLanes(tag, sums));
    for (; e < end; ++e) mean += weights[e] * upstream[e];
    for (e = pass.row_start[i]; e < end; ++e) out[e] = weights[e] * (upstream[e] - mean);
  }
}

template <class Real>
void run_edge_pass(const EdgePass<Real>& pass) {
  if (pass.step == EdgeStep::softmax) {
    softmax_rows(pass);
  } else if (pass.step == EdgeStep::softmax_gradient) {
    softmax_gradient_rows(pass);
  } else {
    multiply<kStripVectors>(hn::ScalableTag<Real>(), pass);
  }
}

void edge_floats(const EdgePass<float>& pass) { run_edge_pass(pass); }
void edge_doubles(const EdgePass<double>& pass) { run_edge_pass(pass); }

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(edge_floats);
HWY_EXPORT(edge_doubles);

void run_pass(const EdgePass<float>& pass) { HWY_DYNAMIC_DISPATCH(edge_floats)(pass); }
void run_pass(const EdgePass<double>& pass) { HWY_DYNAMIC_DISPATCH(edge_doubles)(pass); }

}  // namespace maskopt::linalg
#endif
