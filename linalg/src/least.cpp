#include "maskopt/linalg/least.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "least.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
using Wide = hn::ScalableTag<double>;

template <class Tag>
HWY_INLINE hn::Vec<Tag> widen(Tag tag, const double* from) {
  return hn::LoadU(tag, from);
}
template <class Tag>
HWY_INLINE hn::Vec<Tag> widen(Tag tag, const float* from) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), from));
}

template <class Tag>
HWY_INLINE Index summarise_by(Tag tag, const hn::TFromD<Tag>* values, Index at, Index length,
                              double sign, CostSummary& summary) {
  using Real = hn::TFromD<Tag>;
  const auto lanes = static_cast<Index>(hn::Lanes(tag));
  const auto infinity = hn::Set(tag, std::numeric_limits<Real>::infinity());
  auto least = infinity;
  auto valid = hn::Eq(infinity, infinity);
  std::size_t allowed = 0;
  for (; at + lanes <= length; at += lanes) {
    const auto cost = hn::Mul(hn::Set(tag, static_cast<Real>(sign)), hn::LoadU(tag, values + at));
    least = hn::Min(least, cost);
    valid = hn::And(valid, hn::Gt(cost, hn::Neg(infinity)));
    allowed += hn::CountTrue(tag, hn::Lt(cost, infinity));
  }
  summary = {std::min<double>(summary.least, hn::GetLane(hn::MinOfLanes(tag, least))),
             summary.allowed + static_cast<Index>(allowed),
             summary.valid && hn::AllTrue(tag, valid)};
  return at;
}

template <class Real>
HWY_INLINE CostSummary summarise_as(const Real* values, Index length, double sign) {
  CostSummary summary{kInfinity, 0, true};
  const Index at = summarise_by(hn::ScalableTag<Real>(), values, 0, length, sign, summary);
  summarise_by(hn::CappedTag<Real, 1>(), values, at, length, sign, summary);
  return summary;
}

CostSummary summarise_cost_row(const Row& row, double sign) {
  const auto* const* narrow = std::get_if<const float*>(&row.values);
  return narrow != nullptr ? summarise_as(*narrow, row.length, sign)
                           : summarise_as(std::get<const double*>(row.values), row.length, sign);
}

/// The least position among the lanes that hold `least`.
template <class Tag>
HWY_INLINE hn::Vec<Tag> first_of(Tag tag, hn::Vec<Tag> least, hn::Vec<Tag> values,
                                 hn::Vec<Tag> positions) {
  return hn::MinOfLanes(tag,
                        hn::IfThenElse(hn::Eq(values, least), positions, hn::Set(tag, kInfinity)));
}

template <class Real>
HWY_INLINE TwoLeast two_least_as(const Real* values, const Row& row, double sign,
                                 const double* potential) {
  const Wide tag;
  const auto lanes = static_cast<Index>(hn::Lanes(tag));
  const Index length = row.length;
  const Index* columns = row.columns;
  TwoLeast found{kInfinity, kInfinity, 0};
  Index at = 0;
  if (columns == nullptr && length >= 2 * lanes) {
    auto best = hn::Set(tag, kInfinity);
    auto next = best;
    auto where = hn::Zero(tag);
    for (auto position = hn::Iota(tag, 0); at + lanes <= length; at += lanes) {
      const auto reduced =
          hn::MulSub(hn::Set(tag, sign), widen(tag, values + at), hn::LoadU(tag, potential + at));
      where = hn::IfThenElse(hn::Lt(reduced, best), position, where);
      next = hn::Min(next, hn::Max(best, reduced));
      best = hn::Min(best, reduced);
      position = hn::Add(position, hn::Set(tag, lanes));
    }
    const auto least = hn::MinOfLanes(tag, best);
    const auto first = first_of(tag, least, best, where);
    const auto second = hn::MinOfLanes(tag, hn::IfThenElse(hn::Eq(where, first), next, best));
    found = {hn::GetLane(least), hn::GetLane(second), static_cast<Index>(hn::GetLane(first))};
  }
  // Single lanes, as the compiler would branch on plain minima.
  const hn::CappedTag<double, 1> one;
  auto best = hn::Set(one, found.least);
  auto next = hn::Set(one, found.second);
  auto where = hn::Set(one, found.position);
  for (; at < length; ++at) {
    const auto reduced =
        hn::Set(one, sign * values[at] - potential[columns == nullptr ? at : columns[at]]);
    where = hn::IfThenElse(hn::Lt(reduced, best), hn::Set(one, at), where);
    next = hn::Min(next, hn::Max(best, reduced));
    best = hn::Min(best, reduced);
  }
  return {hn::GetLane(best), hn::GetLane(next), static_cast<Index>(hn::GetLane(where))};
}

TwoLeast two_least_of(const Row& row, double sign, const double* potential) {
  if (const auto* const* narrow = std::get_if<const float*>(&row.values)) {
    return two_least_as(*narrow, row, sign, potential);
  }
  return two_least_as(std::get<const double*>(row.values), row, sign, potential);
}

// Plain loops, which the compiler vectorises for each target.
template <class Real>
HWY_INLINE void lower_as(const Real* HWY_RESTRICT values, const Row& row, double sign, double base,
                         double* HWY_RESTRICT least) {
  const Index length = row.length;
  const auto lower = [&](Index at, Index column) {
    const double reduced = sign * values[at] - base;
    least[column] = reduced < least[column] ? reduced : least[column];
  };
  if (row.columns == nullptr) {
    for (Index at = 0; at < length; ++at) lower(at, at);
  } else {
    for (Index at = 0; at < length; ++at) lower(at, row.columns[at]);
  }
}

template <class Real>
HWY_INLINE Row bar_as(const Real* HWY_RESTRICT values, Row row,
                      const std::uint8_t* HWY_RESTRICT allowed, Real* HWY_RESTRICT out) {
  for (Index at = 0; at < row.length; ++at) {
    const Real cost = values[at];
    out[at] = allowed[row.column(at)] != 0 ? cost : std::numeric_limits<Real>::infinity();
  }
  row.values = out;
  return row;
}

Row bar_row(const Row& row, const std::uint8_t* allowed, void* scratch) {
  if (const auto* const* narrow = std::get_if<const float*>(&row.values)) {
    return bar_as(*narrow, row, allowed, static_cast<float*>(scratch));
  }
  return bar_as(std::get<const double*>(row.values), row, allowed, static_cast<double*>(scratch));
}

void lower_row(const Row& row, double sign, double base, double* least) {
  if (const auto* const* narrow = std::get_if<const float*>(&row.values)) {
    return lower_as(*narrow, row, sign, base, least);
  }
  lower_as(std::get<const double*>(row.values), row, sign, base, least);
}

/// The row is at least one vector long. Its last vector may overlap the one before.
template <class Tag, class Real>
HWY_INLINE Nearest relax_by(Tag tag, Index i, const Real* values, Index length, double sign,
                            double offset, Labels labels) {
  const auto lanes = static_cast<Index>(hn::Lanes(tag));
  auto best = hn::Set(tag, kInfinity);
  auto to_end = best;
  auto where = hn::Zero(tag);
  const auto relax_at = [&](Index at, hn::Vec<Tag> position, hn::Vec<Tag> before,
                            hn::Vec<Tag> from) HWY_ATTR {
    const auto reduced = hn::MulSub(hn::Set(tag, sign), widen(tag, values + at),
                                    hn::LoadU(tag, labels.potential + at));
    const auto distance = hn::Min(before, hn::Add(reduced, hn::Set(tag, offset)));
    hn::StoreU(distance, tag, labels.distance + at);
    hn::StoreU(hn::IfThenElse(hn::Lt(distance, before), hn::Set(tag, i), from), tag,
               labels.from + at);
    where = hn::IfThenElse(hn::Lt(distance, best), position, where);
    best = hn::Min(best, distance);
    to_end = hn::Min(to_end, hn::Sub(distance, hn::LoadU(tag, labels.taken + at)));
  };
  // Read first, as a load that spans two recent stores would stall.
  const Index last = length - lanes;
  const auto last_distance = hn::LoadU(tag, labels.distance + last);
  const auto last_from = hn::LoadU(tag, labels.from + last);
  auto position = hn::Iota(tag, 0);
  for (Index at = 0; at < last; at += lanes) {
    relax_at(at, position, hn::LoadU(tag, labels.distance + at), hn::LoadU(tag, labels.from + at));
    position = hn::Add(position, hn::Set(tag, lanes));
  }
  relax_at(last, hn::Iota(tag, last), last_distance, last_from);
  const auto least = hn::MinOfLanes(tag, best);
  return {hn::GetLane(least), hn::GetLane(hn::MinOfLanes(tag, to_end)),
          static_cast<Index>(hn::GetLane(first_of(tag, least, best, where)))};
}

template <class Real>
HWY_INLINE Nearest relax_as(Index i, const Real* values, Index length, double sign, double offset,
                            const Labels& labels) {
  if (length >= static_cast<Index>(hn::Lanes(Wide()))) {
    return relax_by(Wide(), i, values, length, sign, offset, labels);
  }
  return relax_by(hn::CappedTag<double, 1>(), i, values, length, sign, offset, labels);
}

Nearest relax_row(Index i, const Row& row, double sign, double offset, const Labels& labels) {
  if (const auto* const* narrow = std::get_if<const float*>(&row.values)) {
    return relax_as(i, *narrow, row.length, sign, offset, labels);
  }
  return relax_as(i, std::get<const double*>(row.values), row.length, sign, offset, labels);
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(two_least_of);
HWY_EXPORT(lower_row);
HWY_EXPORT(relax_row);
HWY_EXPORT(summarise_cost_row);
HWY_EXPORT(bar_row);

CostSummary summarise_costs(const Row& row, double sign) {
  return HWY_DYNAMIC_DISPATCH(summarise_cost_row)(row, sign);
}

Row bar(const Row& row, const std::uint8_t* allowed, void* scratch) {
  return HWY_DYNAMIC_DISPATCH(bar_row)(row, allowed, scratch);
}

TwoLeast two_least(const Row& row, double sign, const double* potential) {
  return HWY_DYNAMIC_DISPATCH(two_least_of)(row, sign, potential);
}

void lower_columns(const Row& row, double sign, double base, double* least) {
  HWY_DYNAMIC_DISPATCH(lower_row)(row, sign, base, least);
}

Nearest relax(Index i, const Row& row, double sign, double offset, const Labels& labels) {
  return HWY_DYNAMIC_DISPATCH(relax_row)(i, row, sign, offset, labels);
}

}  // namespace maskopt::linalg
#endif
