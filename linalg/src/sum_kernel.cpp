#include "sum_kernel.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>

#include "maskopt/linalg/buffer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sum_kernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sum_convert-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {

// Vectors that are added up at a time: enough to hide the latency of an addition.
constexpr int kGroup = 8;

/// Rows in memory, as a pass sees them.
template <class Number>
struct Rows {
  Number* data;
  Offset stride;
  /// Where the last vector of a group begins. To end with the row, it may overlap others.
  Offset last;

  /// Vector k of kCount.
  template <int kCount>
  [[nodiscard]] HWY_INLINE Number* at(Index row, int k, Offset lanes) const {
    return data + row * stride + (kCount == 1 || k + 1 < kCount ? k * lanes : last);
  }
  [[nodiscard]] HWY_INLINE Rows from(Offset column) const { return {data + column, stride, last}; }
};

/// Columns of a task that are summed in one pass over the steps.
template <class Real, class Sum>
struct Pass {
  Rows<const Real> values;
  Rows<Sum> slots;
  Rows<Real> out;
  const double* divisors;
  bool stream;

  [[nodiscard]] HWY_INLINE Pass from(Offset column) const {
    return {values.from(column), slots.from(column), out.from(column), divisors, stream};
  }
};

/// Runs kSteps steps on kCount vectors. They read before they write, so one may write a slot that
/// it or an earlier one reads.
template <int kSteps, int kCount, class Tag, class Real, class Sum>
HWY_INLINE void sum_steps(Tag tag, const SumRun run, const Index* code,
                          const Pass<Real, Sum> pass) {
  constexpr int kSums = kSteps * kCount;
  const Offset lanes = hn::Lanes(tag);
  const auto word = [&](int k) { return code[k / kCount * run.words()]; };
  const auto in = [&](const auto& rows, int k) {
    return rows.template at<kCount>(word(k), k % kCount, lanes);
  };
  hn::Vec<Tag> sums[kSums];  // NOLINT(modernize-avoid-c-arrays): keeps vector attributes
#pragma GCC unroll 8
  for (int k = 0; k < kSums; ++k) sums[k] = hn::Zero(tag);
#pragma GCC unroll 1
  for (const Index* end = code + run.values; code != end; ++code) {
#pragma GCC unroll 8
    for (int k = 0; k < kSums; ++k) sums[k] = hn::Add(sums[k], load_as(tag, in(pass.values, k)));
  }
#pragma GCC unroll 1
  for (const Index* end = code + run.slots; code != end; ++code) {
#pragma GCC unroll 8
    for (int k = 0; k < kSums; ++k) sums[k] = hn::Add(sums[k], hn::Load(tag, in(pass.slots, k)));
  }
  if (run.is_kept) {
    std::array<Sum*, kSums> to;
#pragma GCC unroll 8
    for (int k = 0; k < kSums; ++k) to[k] = in(pass.slots, k);
#pragma GCC unroll 8
    for (int k = 0; k < kSums; ++k) hn::Store(sums[k], tag, to[k]);
  }
  if (!run.is_written) return;
  ++code;
  if (pass.divisors != nullptr) {
#pragma GCC unroll 8
    for (int k = 0; k < kSums; ++k) {
      sums[k] = divided(tag, sums[k], static_cast<Sum>(pass.divisors[word(k)]));
    }
  }
  const hn::Rebind<Real, Tag> narrow;
  std::array<Real*, kSums> to;
#pragma GCC unroll 8
  for (int k = 0; k < kSums; ++k) to[k] = in(pass.out, k);
  if constexpr (hn::MaxLanes(narrow) * sizeof(Real) >= 16) {
    if (pass.stream) {
#pragma GCC unroll 8
      for (int k = 0; k < kSums; ++k) hn::Stream(narrowed<Real>(tag, sums[k]), narrow, to[k]);
      return;
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < kSums; ++k) hn::StoreU(narrowed<Real>(tag, sums[k]), narrow, to[k]);
}

/// Copies the rows to where each vector has a place of its own, as in a slot.
template <class Tag, class Real>
Rows<const Real> packed(Tag tag, Rows<const Real> from, Index rows, Offset width, Offset last,
                        Real* to) {
  const hn::Rebind<Real, Tag> narrow;
  const Offset lanes = hn::Lanes(tag);
  for (Offset j = 0; j < rows; ++j) {
    for (Offset at = 0; at < width; at += lanes) {
      const Offset source = at == last ? from.last : at;
      hn::Store(hn::LoadU(narrow, from.data + j * from.stride + source), narrow,
                to + j * width + at);
    }
  }
  return {to, width, last};
}

/// Takes a diagonal run of contiguous rows as one long row.
template <class Sum, class Real>
HWY_NOINLINE void sum_diagonal(const SumTask<Real>& task, const SumRun run, const Index* code) {
  const hn::CappedTag<Sum, kLineBytes / sizeof(Sum)> tag;
  const Offset lanes = hn::Lanes(tag);
  const Offset length = run.count * task.width;
  Real* out = task.out + code[run.values + 1] * task.width;
  for (Offset first = 0; first < length; first += lanes) {
    const Offset at = std::min(first, length - lanes);
    auto sum = hn::Zero(tag);
    for (const Index row : std::span(code, run.values)) {
      sum = hn::Add(sum, load_as(tag, task.values + row * task.width + at));
    }
    hn::StoreU(narrowed<Real>(tag, sum), hn::Rebind<Real, decltype(tag)>(), out + at);
  }
}

/// Runs every step on the columns from `first` up to `end`: whole groups of kCount vectors, or
/// one group whose last vector is moved back to end there.
template <int kCount, class Tag, class Real>
HWY_NOINLINE void sum_columns(Tag tag, const SumTask<Real>& task, Offset first, Offset end) {
  using Sum = hn::TFromD<Tag>;
  constexpr int kSteps = std::min(kBundle, kGroup / kCount);
  const Offset lanes = hn::Lanes(tag);
  const Offset group = kCount * lanes;
  const Offset width = kCount < kGroup ? group : std::max(group, end - first);
  // A lone vector is moved back as a whole, which saves an addition for each read.
  if (kCount == 1) first = end - lanes;
  const Offset last = kCount == 1 ? 0 : std::min(group, end - first) - lanes;
  Buffer<Sum> slots(task.part.slots * width);
  Buffer<Real> copy(task.packed_rows * width);
  const Rows<const Real> given{task.values + first, task.value_stride, last};
  const Rows<const Real> values =
      copy.empty() ? given
                   : packed(tag, given, task.packed_rows, width, group - lanes, copy.data());
  const Pass<Real, Sum> pass{values,
                             {slots.data(), width, group - lanes},
                             {task.out + first, task.out_stride, last},
                             task.divisors,
                             task.stream};
  const bool joins_rows = kCount <= 2 && task.width * Offset{sizeof(Real)} < kLineBytes &&
                          task.value_stride == task.width && task.out_stride == task.width &&
                          task.divisors == nullptr;
  const Index* code = task.part.code.data();
  for (const SumRun run : task.part.runs) {
    if (HWY_UNLIKELY(run.polls)) task.team.poll();
    if (joins_rows && run.is_diagonal) {
      sum_diagonal<Sum>(task, run, code);
      code += run.count * run.words();
      continue;
    }
    Index left = run.count;
    if constexpr (kSteps > 1) {
      for (; left >= kSteps && !run.is_chained; left -= kSteps, code += kSteps * run.words()) {
        sum_steps<kSteps, kCount>(tag, run, code, pass);
      }
    }
    for (; left > 0; --left, code += run.words()) {
      for (Offset at = 0; at < width; at += group)
        sum_steps<1, kCount>(tag, run, code, pass.from(at));
    }
  }
}

/// One pass over the columns from `first` on, with the fewest vectors, up to kMost, that cover
/// them.
template <int kMost, class Tag, class Real>
void sum_rest(Tag tag, const SumTask<Real>& task, Offset first) {
  if constexpr (kMost > 1) {
    if (task.width - first <= (kMost - 1) * static_cast<Offset>(hn::Lanes(tag))) {
      sum_rest<kMost - 1>(tag, task, first);
      return;
    }
  }
  sum_columns<kMost>(tag, task, first, task.width);
}

/// For rows of under 2 × kLanes columns.
template <class Sum, int kLanes, class Real>
void sum_short_rows(const SumTask<Real>& task) {
  if constexpr (kLanes > 1) {
    if (task.width < kLanes) {
      sum_short_rows<Sum, kLanes / 2>(task);
      return;
    }
  }
  sum_rest<std::min(kLanes, 2)>(hn::CappedTag<Sum, kLanes>(), task, 0);
}

template <class Sum, class Real>
void sum_all(const SumTask<Real>& task) {
  const hn::CappedTag<Sum, kLineBytes / sizeof(Sum)> tag;
  constexpr int kLanes = hn::MaxLanes(tag);
  if (task.width < kLanes) {
    sum_short_rows<Sum, std::max(1, kLanes / 2)>(task);
    return;
  }
  const Offset grouped = task.width - task.width % (kGroup * kLanes);
  if (grouped > 0) sum_columns<kGroup>(tag, task, 0, grouped);
  if (grouped < task.width) sum_rest<kGroup>(tag, task, grouped);
  if (task.stream) hwy::FlushStream();
}

void sum_floats(const SumTask<float>& task) {
  task.deep ? sum_all<double>(task) : sum_all<float>(task);
}

void sum_doubles(const SumTask<double>& task) { sum_all<double>(task); }

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(sum_floats);
HWY_EXPORT(sum_doubles);

void run_steps(const SumTask<float>& task) { HWY_DYNAMIC_DISPATCH(sum_floats)(task); }
void run_steps(const SumTask<double>& task) { HWY_DYNAMIC_DISPATCH(sum_doubles)(task); }

}  // namespace maskopt::linalg
#endif
