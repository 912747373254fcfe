#include "product.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef MASKOPT_PRODUCT_LAYOUT
#define MASKOPT_PRODUCT_LAYOUT
namespace maskopt::linalg {
// A panel holds this many keys, coordinate by coordinate: four of the widest vectors.
template <class Real>
constexpr Offset kPanel = 256 / sizeof(Real);
// Queries held in registers at once.
constexpr int kStrip = 6;
}  // namespace maskopt::linalg
#endif

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Sums for kStrip queries fill three quarters of the registers.
constexpr int kVectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

template <class Real>
HWY_INLINE void multiply_strip(const Real* queries, const Real* keys, Offset depth, int rows,
                               Real* out, Offset stride) {
  const hn::CappedTag<Real, kPanel<Real> / kVectors> tag;
  const Offset lanes = hn::Lanes(tag);
  using Vector = hn::Vec<decltype(tag)>;
  for (Offset first = 0; first < kPanel<Real>; first += kVectors * lanes) {
    Vector sums[kStrip][kVectors];  // NOLINT(modernize-avoid-c-arrays): keeps vector attributes
#pragma GCC unroll 24
    for (int k = 0; k < kStrip * kVectors; ++k) sums[k / kVectors][k % kVectors] = hn::Zero(tag);
    for (Offset t = 0; t < depth; ++t) {
#pragma GCC unroll 24
      for (int k = 0; k < kStrip * kVectors; ++k) {
        Vector& sum = sums[k / kVectors][k % kVectors];
        sum =
            hn::MulAdd(hn::Set(tag, queries[t * kStrip + k / kVectors]),
                       hn::Load(tag, keys + t * kPanel<Real> + first + k % kVectors * lanes), sum);
      }
    }
#pragma GCC unroll 24
    for (int k = 0; k < kStrip * kVectors; ++k) {
      if (k / kVectors >= rows) continue;
      hn::StoreU(sums[k / kVectors][k % kVectors], tag,
                 out + k / kVectors * stride + first + k % kVectors * lanes);
    }
  }
}

template <class Real>
void multiply(const Real* strips, int rows, const Real* panels, Offset depth, Offset stride,
              Real* out) {
  for (Offset key = 0; key + kPanel<Real> <= stride; key += kPanel<Real>) {
    for (int row = 0; row < rows; row += kStrip) {
      multiply_strip(strips + row * depth, panels + key * depth, depth, rows - row,
                     out + row * stride + key, stride);
    }
  }
}

void multiply_float(const float* strips, int rows, const float* panels, Offset depth, Offset stride,
                    float* out) {
  multiply(strips, rows, panels, depth, stride, out);
}

void multiply_double(const double* strips, int rows, const double* panels, Offset depth,
                     Offset stride, double* out) {
  multiply(strips, rows, panels, depth, stride, out);
}

template <class Tag, class Real>
HWY_INLINE auto load_wide(Tag tag, const Real* from) {
  if constexpr (std::is_same_v<Real, double>) {
    return hn::LoadU(tag, from);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), from));
  }
}

template <class Query, class Key>
void dots_of(const Query* query, const Key* keys, const MatrixView& shape,
             std::span<const Index> chosen, double* out) {
  const hn::ScalableTag<double> tag;
  const Offset lanes = hn::Lanes(tag);
  const double root = std::sqrt(static_cast<double>(shape.cols));
  for (const Index j : chosen) {
    const Key* key = keys + j * shape.stride;
    auto sum = hn::Zero(tag);
    Offset t = 0;
    for (; t + lanes <= shape.cols; t += lanes) {
      sum = hn::MulAdd(load_wide(tag, query + t), load_wide(tag, key + t), sum);
    }
    double dot = hn::GetLane(hn::SumOfLanes(tag, sum));
    for (; t < shape.cols; ++t) dot += double{query[t]} * key[t];
    *out++ = dot / root;
  }
}

void dots(const Scores::Factors& factors, Index query, std::span<const Index> chosen, double* out) {
  std::visit(
      [&](const auto* queries, const auto* keys) {
        dots_of(queries + query * factors.queries.stride, keys, factors.keys, chosen, out);
      },
      factors.queries.data, factors.keys.data);
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(multiply_float);
HWY_EXPORT(multiply_double);
HWY_EXPORT(dots);

namespace {

/// Interleaves the chosen rows in groups of `group`, times `factor`, padding the last with zeros.
template <class Real>
Buffer<Real> interleave(const MatrixView& matrix, std::span<const Index> chosen, Offset group,
                        double factor) {
  const Offset count = std::ssize(chosen);
  Buffer<Real> packed((count + group - 1) / group * group * matrix.cols, Real{0});
  std::visit(
      [&](const auto* data) {
        for (Offset k = 0; k < count; ++k) {
          const auto* from = data + chosen[k] * matrix.stride;
          Real* to = packed.data() + k / group * group * matrix.cols + k % group;
          for (Offset t = 0; t < matrix.cols; ++t) {
            to[t * group] = static_cast<Real>(from[t] * factor);
          }
        }
      },
      matrix.data);
  return packed;
}

}  // namespace

template <class Real>
PackedKeys<Real>::PackedKeys(const MatrixView& keys, std::span<const Index> chosen)
    : depth_(keys.cols), panels_(interleave<Real>(keys, chosen, kPanel<Real>, 1)) {
  // A cache line more keeps the rows of a tile out of one another's cache sets.
  stride_ = std::ssize(panels_) / depth_ + kPanel<Real> / 4;
}

template <class Real>
void PackedKeys<Real>::multiply(const MatrixView& queries, std::span<const Index> rows,
                                Real* out) const {
  const auto strips =
      interleave<Real>(queries, rows, kStrip, 1 / std::sqrt(static_cast<double>(depth_)));
  const int count = static_cast<int>(rows.size());
  if constexpr (std::is_same_v<Real, float>) {
    HWY_DYNAMIC_DISPATCH(multiply_float)
    (strips.data(), count, panels_.data(), depth_, stride_, out);
  } else {
    HWY_DYNAMIC_DISPATCH(multiply_double)
    (strips.data(), count, panels_.data(), depth_, stride_, out);
  }
}

template class PackedKeys<float>;
template class PackedKeys<double>;

void exact_products(const Scores::Factors& factors, Index query, std::span<const Index> keys,
                    double* out) {
  HWY_DYNAMIC_DISPATCH(dots)(factors, query, keys, out);
}

std::vector<double> row_norms(const MatrixView& matrix, const char* name) {
  std::vector<double> norms(matrix.rows);
  std::visit(
      [&]<class Real>(const Real* data) {
        for (Offset i = 0; i < matrix.rows; ++i) {
          const Eigen::Map<const Eigen::VectorX<Real>> row(data + i * matrix.stride, matrix.cols);
          norms[i] = row.template cast<double>().norm();
          if (std::isnormal(norms[i])) continue;
          const auto bad = std::ranges::find_if(row, [](Real x) { return !std::isfinite(x); });
          if (bad != row.end()) {
            throw std::invalid_argument(
                std::string(name) + " hold " + (std::isnan(*bad) ? "NaN" : "an infinity") +
                " at row " + std::to_string(i) + ", column " + std::to_string(bad - row.begin()));
          }
          norms[i] = row.template cast<double>().stableNorm();
        }
      },
      matrix.data);
  return norms;
}

}  // namespace maskopt::linalg
#endif
