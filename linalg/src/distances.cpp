#include "maskopt/linalg/distances.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "distances.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// So many sums hide each other's latency.
constexpr int kSums = 4;

template <bool kSquares>
HWY_INLINE void measure_as(std::span<const double> point, std::span<const double> packs, bool root,
                           double* HWY_RESTRICT out) {
  const hn::CappedTag<double, kPackedPoints / kSums> tag;
  const std::size_t lanes = hn::Lanes(tag);
  const std::size_t pack_size = point.size() * kPackedPoints;
  for (std::size_t pack = 0; pack < packs.size(); pack += pack_size) {
    for (std::size_t first = 0; first < kPackedPoints; first += kSums * lanes) {
      hn::Vec<decltype(tag)> sums[kSums];  // NOLINT(modernize-avoid-c-arrays): vector attributes
      for (auto& sum : sums) sum = hn::Zero(tag);
      const double* others = &packs[pack + first];
      for (const double coordinate : point) {
        for (int k = 0; k < kSums; ++k) {
          const auto apart = hn::Sub(hn::LoadU(tag, others + k * lanes), hn::Set(tag, coordinate));
          sums[k] = kSquares ? hn::MulAdd(apart, apart, sums[k]) : hn::Add(sums[k], hn::Abs(apart));
        }
        others += kPackedPoints;
      }
      for (const auto& sum : sums) {
        hn::StoreU(hn::Neg(root ? hn::Sqrt(sum) : sum), tag, out);
        out += lanes;
      }
    }
  }
}

void measure(std::span<const double> point, std::span<const double> packs, Metric metric,
             double* out) {
  if (metric == Metric::cityblock) return measure_as<false>(point, packs, false, out);
  measure_as<true>(point, packs, metric == Metric::euclidean, out);
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(measure);

void negated_distances(std::span<const double> point, std::span<const double> packs, Metric metric,
                       double* out) {
  HWY_DYNAMIC_DISPATCH(measure)(point, packs, metric, out);
}

}  // namespace maskopt::linalg
#endif
