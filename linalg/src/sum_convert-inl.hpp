// Between values and their sums, which may be wider. Included once for each instruction set.
#if defined(MASKOPT_SUM_CONVERT) == defined(HWY_TARGET_TOGGLE)
#ifdef MASKOPT_SUM_CONVERT
#undef MASKOPT_SUM_CONVERT
#else
#define MASKOPT_SUM_CONVERT
#endif

#include <hwy/highway.h>

#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class Tag, class Real>
HWY_INLINE auto load_as(Tag tag, const Real* from) {
  if constexpr (std::is_same_v<Real, hn::TFromD<Tag>>) {
    return hn::LoadU(tag, from);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<Real, Tag>(), from));
  }
}

template <class Real, class Tag>
HWY_INLINE auto narrowed(Tag /*tag*/, hn::Vec<Tag> sum) {
  if constexpr (std::is_same_v<Real, hn::TFromD<Tag>>) {
    return sum;
  } else {
    return hn::DemoteTo(hn::Rebind<Real, Tag>(), sum);
  }
}

/// Zero where the divisor is.
template <class Tag>
HWY_INLINE auto divided(Tag tag, hn::Vec<Tag> sum, hn::TFromD<Tag> divisor) {
  const auto by = hn::Set(tag, divisor);
  return hn::IfThenZeroElse(hn::Eq(by, hn::Zero(tag)), hn::Div(sum, by));
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
