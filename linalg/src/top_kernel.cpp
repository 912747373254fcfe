#include "top_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "top_kernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compress_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {

// With 2w groups about 1.4w entries reach the w-th maximum. More groups cost more than they save.
constexpr Index kGroupsPerKey = 2;
// With fewer vectors of maxima, each update would wait for the store of the one before.
constexpr Index kLeastGroupVectors = 4;
// Ahead of the scan, in scores: the hardware's prefetch stalls while a row is being selected from.
constexpr Index kPrefetch = 1024;
// With this many scores for each key, few vectors hold one, and a branch past the others pays.
constexpr Index kScoresPerRareKey = 256;

/// Every list of values here is followed by -inf up to the end of its last vector.
template <class Real>
struct Selection {
  using Tag = hn::CappedTag<Real, Hits::kPadding / kLeastGroupVectors>;
  using Whole = hwy::MakeSigned<Real>;
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  static constexpr Tag kReals{};
  static constexpr hn::RebindToSigned<Tag> kWholes{};

  static HWY_INLINE Index lanes() { return static_cast<Index>(hn::Lanes(kReals)); }
  static HWY_INLINE void pad(Real* end) { hn::StoreU(hn::Set(kReals, -kInfinity), kReals, end); }

  /// Writes score − price, and the maxima of positions that agree modulo `groups`.
  /// Returns false for NaN or +inf.
  template <bool kPriced>
  static HWY_INLINE bool reduce(const Real* scores, const Real* ahead, const Real* prices,
                                Index length, Index groups, Real* reduced, Real* maxima) {
    const auto infinity = hn::Set(kReals, kInfinity);
    auto valid = hn::Eq(infinity, infinity);
    for (Index group = 0; group < groups; group += lanes()) pad(maxima + group);
    const Index whole = length / lanes() * lanes();
    for (Index first = 0; first < whole; first += groups) {
      const Index end = std::min(whole, first + groups);
      for (Index at = first; at < end; at += lanes()) {
        __builtin_prefetch(ahead + at);
        auto value = hn::LoadU(kReals, scores + at);
        if constexpr (kPriced) value = hn::Sub(value, hn::LoadU(kReals, prices + at));
        valid = hn::And(valid, hn::Lt(value, infinity));
        hn::Store(value, kReals, reduced + at);
        Real* largest = maxima + (at - first);
        hn::Store(hn::Max(value, hn::Load(kReals, largest)), kReals, largest);
      }
    }
    bool tail_valid = true;
    for (Index at = whole; at < length; ++at) {
      reduced[at] = kPriced ? scores[at] - prices[at] : scores[at];
      tail_valid &= reduced[at] < kInfinity;
    }
    pad(reduced + length);
    return tail_valid && hn::AllTrue(kReals, valid);
  }

  /// For each pivot, how many values reach it.
  static HWY_INLINE auto ranks(const Real* values, Index count, hn::Vec<Tag> pivots) {
    const auto one = hn::Set(kWholes, 1);
    const auto tally = [&](auto sum, Real value) HWY_ATTR {
      const auto reaches = hn::RebindMask(kWholes, hn::Ge(hn::Set(kReals, value), pivots));
      return hn::IfThenElse(reaches, hn::Add(sum, one), sum);
    };
    auto first = hn::Zero(kWholes);
    auto second = first;
    auto third = first;
    auto fourth = first;
    Index at = 0;
    for (; at + 4 <= count; at += 4) {
      first = tally(first, values[at]);
      second = tally(second, values[at + 1]);
      third = tally(third, values[at + 2]);
      fourth = tally(fourth, values[at + 3]);
    }
    for (; at < count; ++at) first = tally(first, values[at]);
    return hn::Add(hn::Add(first, second), hn::Add(third, fourth));
  }

  /// The `rank`-th largest value, counting from 1, or `floor` if fewer lie above that. If `kRough`,
  /// any value that is no larger will do. `band` is scratch, and may be `values`.
  template <bool kRough>
  static HWY_INLINE Real nth_largest(const Real* values, Index count, Index rank, Real floor,
                                     Real* band) {
    while (count >= rank) {
      auto pivots = hn::Load(kReals, values);
      if (count > lanes()) {
        // Spread out, so that a sorted row is no bad case.
        const auto places = hn::ConvertTo(
            kWholes,
            hn::Mul(hn::Iota(kReals, 0.5), hn::Set(kReals, static_cast<Real>(count) / lanes())));
        pivots = hn::GatherIndex(kReals, values, places);
      }
      const auto reached = ranks(values, count, pivots);
      const auto high = hn::Lt(reached, hn::Set(kWholes, rank));
      const auto too_high = hn::RebindMask(kReals, high);
      const auto lower =
          hn::MaxOfLanes(kReals, hn::IfThenElse(too_high, hn::Set(kReals, floor), pivots));
      floor = std::max(floor, hn::GetLane(lower));
      if (count <= lanes() || (kRough && floor > -kInfinity)) break;
      const auto upper =
          hn::MinOfLanes(kReals, hn::IfThenElse(too_high, pivots, hn::Set(kReals, kInfinity)));
      rank -= hn::GetLane(hn::MaxOfLanes(kWholes, hn::IfThenElseZero(high, reached)));
      std::size_t kept = 0;
      for (Index at = 0; at < count; at += lanes()) {
        const auto value = hn::Load(kReals, values + at);
        const auto inside = hn::And(hn::Gt(value, lower), hn::Lt(value, upper));
        hn::StoreU(compress(kReals, value, inside), kReals, band + kept);
        kept += hn::CountTrue(kReals, inside);
      }
      pad(band + kept);
      values = band;
      count = static_cast<Index>(kept);
    }
    return floor;
  }

  /// Appends the lanes of `positions` that `keep` marks.
  template <class Positions>
  static HWY_INLINE void append(Positions positions, hn::Mask<Tag> keep, Index* end) {
    const hn::Rebind<Index, Tag> indices;
    if constexpr (sizeof(Real) == sizeof(Index)) {
      hn::StoreU(compress(indices, positions, hn::RebindMask(indices, keep)), indices, end);
    } else {
      const hn::Rebind<float, Tag> floats;
      const auto marks = hn::DemoteTo(floats, hn::IfThenElseZero(keep, hn::Set(kReals, 1)));
      const auto narrow = hn::RebindMask(indices, hn::Gt(marks, hn::Zero(floats)));
      hn::StoreU(compress(indices, positions, narrow), indices, end);
    }
  }

  /// Lists the entries above `cutoff`, which may be `rare`, and returns how many there are.
  static HWY_INLINE Index shortlist(const Real* reduced, Index length, Real cutoff, bool rare,
                                    Real* values, Index* positions) {
    const hn::Rebind<Index, Tag> indices;
    auto position = hn::Iota(indices, 0);
    std::size_t count = 0;
    for (Index at = 0; at < length; at += lanes()) {
      const auto value = hn::Load(kReals, reduced + at);
      const auto keep = hn::Gt(value, hn::Set(kReals, cutoff));
      if (!rare || !hn::AllFalse(kReals, keep)) {
        hn::StoreU(compress(kReals, value, keep), kReals, values + count);
        append(position, keep, positions + count);
        count += hn::CountTrue(kReals, keep);
      }
      position = hn::Add(position, hn::Set(indices, lanes()));
    }
    pad(values + count);
    return static_cast<Index>(count);
  }

  static HWY_INLINE Index count_above(const Real* values, Index count, Real cutoff) {
    std::size_t above = 0;
    for (Index at = 0; at < count; at += lanes()) {
      above +=
          hn::CountTrue(kReals, hn::Gt(hn::Load(kReals, values + at), hn::Set(kReals, cutoff)));
    }
    return static_cast<Index>(above);
  }

  /// Writes the positions of the `above` values over `least`, and of the first `ties` that equal
  /// it. If `kListed`, `positions` holds those of the values to begin with.
  template <bool kListed>
  static HWY_INLINE void keep_best(const Real* values, Index count, Real least, Index above,
                                   Index ties, Index* positions) {
    const hn::Rebind<Index, Tag> indices;
    const auto bar = hn::Set(kReals, least);
    Index* end = positions;
    const Index* full = positions + above + ties;
    for (Index at = 0; at < count && (kListed || end != full); at += lanes()) {
      const auto value = hn::Load(kReals, values + at);
      const auto equal = hn::And(hn::Eq(value, bar), hn::FirstN(kReals, ties > 0 ? lanes() : 0));
      const auto tied = static_cast<Index>(hn::CountTrue(kReals, equal));
      if (HWY_UNLIKELY(tied > ties)) {
        for (Index k = at; k < at + lanes(); ++k) {
          const bool taken = values[k] == least && ties > 0;
          *end = kListed ? positions[k] : k;
          end += static_cast<int>(taken || values[k] > least);
          ties -= static_cast<int>(taken);
        }
        continue;
      }
      const auto keep = hn::Or(hn::Gt(value, bar), equal);
      append(kListed ? hn::LoadU(indices, positions + at) : hn::Iota(indices, at), keep, end);
      end += hn::CountTrue(kReals, keep);
      ties -= tied;
    }
  }

  static TopCounts select(const Real* scores, const Real* prices, const TopTask& task) {
    const Index length = task.row.length;
    const Index width = std::min(task.width, length + 1);
    auto* reduced = static_cast<Real*>(task.scratch);
    Real* values = reduced + padded_length(length);
    Real* band = values + padded_length(length);
    if (prices != nullptr && task.row.columns != nullptr) {
      for (Index at = 0; at < length; ++at) values[at] = prices[task.row.columns[at]];
      prices = values;
    }
    const Index wanted = std::max(kLeastGroupVectors, (kGroupsPerKey * width - 1) / lanes() + 1);
    const bool grouped = 2 * wanted <= length / lanes();
    const Index groups = (grouped ? wanted : kLeastGroupVectors) * lanes();
    const bool next_row = length <= 2 * kPrefetch && task.row.ahead != nullptr;
    // An empty row's scores may be null.
    const Real* further = length > 0 ? scores + kPrefetch : scores;
    const Real* ahead = next_row ? static_cast<const Real*>(task.row.ahead) : further;
    if (!(prices != nullptr
              ? reduce<true>(scores, ahead, prices, length, groups, reduced, band)
              : reduce<false>(scores, ahead, prices, length, groups, reduced, band))) {
      return {.valid = false};
    }

    const Real cutoff =
        grouped ? nth_largest<true>(band, groups, width, -kInfinity, band) : -kInfinity;
    const bool rare = length / kScoresPerRareKey >= width;
    const Index listed = shortlist(reduced, length, cutoff, rare, values, task.positions);
    const Real least = nth_largest<false>(values, listed, width, cutoff, band);
    if (least == -kInfinity) return {.chosen = listed, .least = least};
    if (listed >= width) {
      const Index above = count_above(values, listed, least);
      keep_best<true>(values, listed, least, above, width - above, task.positions);
    } else {
      keep_best<false>(reduced, length, least, listed, width - listed, task.positions);
    }

    TopCounts counts{.chosen = width, .least = least};
    if (task.doubt > 0) {
      // The second term covers the rounding of score − price, and of this difference.
      const auto safe = static_cast<Real>(
          least - task.doubt - 4 * std::numeric_limits<Real>::epsilon() * std::abs(least));
      if (count_above(reduced, length, safe) > width) {
        counts.with_rivals = shortlist(reduced, length, safe, rare, values, task.rivals);
      }
    }
    return counts;
  }
};

TopCounts select_row(const TopTask& task) {
  const Prices* prices = task.prices;
  if (const auto* const* narrow = std::get_if<const float*>(&task.row.values)) {
    return Selection<float>::select(
        *narrow, prices != nullptr ? prices->narrow.data() + task.row.first : nullptr, task);
  }
  return Selection<double>::select(
      std::get<const double*>(task.row.values),
      prices != nullptr ? prices->wide.data() + task.row.first : nullptr, task);
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(select_row);

TopCounts select_top(const TopTask& task) { return HWY_DYNAMIC_DISPATCH(select_row)(task); }

}  // namespace maskopt::linalg
#endif
