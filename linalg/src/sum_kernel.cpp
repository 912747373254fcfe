#include "sum_kernel.hpp"

#include <type_traits>

#include "maskopt/linalg/buffer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sum_kernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class Real, class Sum>
struct SumRows {
  const Real* values;
  Real* out;
  Offset stride;
  Sum* slots;
  Offset slot_stride;
};

template <class Tag, class Real>
HWY_INLINE auto load_as(Tag tag, const Real* from) {
  if constexpr (std::is_same_v<Real, hn::TFromD<Tag>>) {
    return hn::LoadU(tag, from);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<Real, Tag>(), from));
  }
}

template <class Tag, class Real>
HWY_INLINE void store_as(hn::Vec<Tag> sum, Tag tag, Real* to) {
  if constexpr (std::is_same_v<Real, hn::TFromD<Tag>>) {
    hn::StoreU(sum, tag, to);
  } else {
    const hn::Rebind<Real, Tag> narrow;
    hn::StoreU(hn::DemoteTo(narrow, sum), narrow, to);
  }
}

/// Runs one step on kCount vectors from `column` on. It reads before it writes, so a step may
/// write a slot that it reads.
template <int kCount, class Tag, class Real, class Sum>
HWY_INLINE void sum_vectors(Tag tag, const Index* step, const SumRows<Real, Sum>& rows,
                            Offset column) {
  const Offset lanes = hn::Lanes(tag);
  const Index slot = step[2];
  const Index row = step[3];
  hn::Vec<Tag> sums[kCount];  // NOLINT(modernize-avoid-c-arrays): keeps vector attributes
#pragma GCC unroll 8
  for (int k = 0; k < kCount; ++k) sums[k] = hn::Zero(tag);
  const Index* input = step + kStepHeader;
  for (const Index* end = input + step[0]; input != end; ++input) {
    const Real* from = rows.values + column + *input * rows.stride;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) sums[k] = hn::Add(sums[k], load_as(tag, from + k * lanes));
  }
  for (const Index* end = input + step[1]; input != end; ++input) {
    const Sum* from = rows.slots + column + *input * rows.slot_stride;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) sums[k] = hn::Add(sums[k], load_as(tag, from + k * lanes));
  }
  if (slot >= 0) {
    Sum* to = rows.slots + column + slot * rows.slot_stride;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) store_as(sums[k], tag, to + k * lanes);
  }
  if (row >= 0) {
    Real* to = rows.out + column + row * rows.stride;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) store_as(sums[k], tag, to + k * lanes);
  }
}

HWY_INLINE const Index* next_step(const Index* step) {
  return step + kStepHeader + step[0] + step[1];
}

/// Runs every step on as many groups of kCount vectors as fit, and moves `column` past them.
template <int kCount, class Tag, class Real, class Sum>
HWY_NOINLINE void sum_columns(Tag tag, const SumTask<Real>& task, Sum* slots, Offset& column) {
  const Offset group = kCount * hn::Lanes(tag);
  const Offset width = (task.width - column) / group * group;
  if (width == 0) return;
  const SumRows<Real, Sum> rows{task.values + column, task.out + column, task.stride, slots, width};
  const Index* const end = task.code.data() + task.code.size();
  if (width == group) {
    for (const Index* step = task.code.data(); step != end; step = next_step(step)) {
      sum_vectors<kCount>(tag, step, rows, 0);
    }
  } else {
    for (const Index* step = task.code.data(); step != end; step = next_step(step)) {
      for (Offset at = 0; at < width; at += group) sum_vectors<kCount>(tag, step, rows, at);
    }
  }
  column += width;
}

template <class Sum, class Real>
void sum_all(const SumTask<Real>& task) {
  Buffer<Sum> slots(task.slots * task.width);
  const hn::ScalableTag<Sum> full;
  Offset column = 0;
  sum_columns<8>(full, task, slots.data(), column);
  sum_columns<4>(full, task, slots.data(), column);
  sum_columns<2>(full, task, slots.data(), column);
  sum_columns<1>(full, task, slots.data(), column);
  sum_columns<1>(hn::CappedTag<Sum, 4>(), task, slots.data(), column);
  sum_columns<1>(hn::CappedTag<Sum, 1>(), task, slots.data(), column);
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
