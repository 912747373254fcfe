#include "candidates.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define MASKOPT_ALSO_WITH_FMA __attribute__((target_clones("fma", "default")))
#else
#define MASKOPT_ALSO_WITH_FMA
#endif

namespace maskopt::cli {
namespace {

// A tile of sums this large fills half of AVX's registers.
constexpr std::int64_t kPanelKeys = 8;
constexpr std::int64_t kTileRows = 4;

double number_at(const Numbers& numbers, std::int64_t position) {
  return std::visit([&](const auto* first) -> double { return first[position]; }, numbers);
}

std::int64_t padded(std::int64_t keys) { return (keys + kPanelKeys - 1) / kPanelKeys * kPanelKeys; }

/// The sum of term(q[t] × k[t]) over the coordinates t.
template <class Term>
double sum_products(const Scores::Factors& factors, Index i, Index j, const Term& term) {
  const auto sum = [&](const auto* queries, const auto* keys) {
    double total = 0;
    for (std::int64_t t = 0; t < factors.keys.cols; ++t) {
      total +=
          term(double{queries[i * factors.queries.stride + t]} * keys[j * factors.keys.stride + t]);
    }
    return total;
  };
  return std::visit(sum, factors.queries.data, factors.keys.data);
}

MASKOPT_ALSO_WITH_FMA void multiply_tile(const double* queries, const double* panel,
                                         std::int64_t dim, double* out, std::int64_t out_stride) {
  std::array<std::array<double, kPanelKeys>, kTileRows> sums{};
  for (std::int64_t t = 0; t < dim; ++t) {
#pragma GCC unroll 4
    for (std::int64_t row = 0; row < kTileRows; ++row) {
#pragma omp simd
      for (std::int64_t key = 0; key < kPanelKeys; ++key) {
        sums[row][key] += queries[row * dim + t] * panel[t * kPanelKeys + key];
      }
    }
  }
  for (std::int64_t row = 0; row < kTileRows; ++row) {
    std::copy(sums[row].begin(), sums[row].end(), out + row * out_stride);
  }
}

}  // namespace

std::vector<double> pack_keys(const Scores& scores) {
  const auto* factors = std::get_if<Scores::Factors>(&scores.storage());
  if (factors == nullptr || std::holds_alternative<PatternView>(scores.allowed())) return {};
  const MatrixView& keys = factors->keys;
  std::vector<double> packed(padded(keys.rows) * keys.cols);
  for (std::int64_t j = 0; j < keys.rows; ++j) {
    for (std::int64_t t = 0; t < keys.cols; ++t) {
      packed[(j / kPanelKeys * keys.cols + t) * kPanelKeys + j % kPanelKeys] =
          number_at(keys.data, j * keys.stride + t);
    }
  }
  return packed;
}

CandidateReader::CandidateReader(const Scores& scores, std::span<const double> packed_keys)
    : scores_(scores), packed_keys_(packed_keys), found_(scores.cols()) {}

std::span<const Candidate> CandidateReader::row(Index i) {
  count_ = 0;
  std::visit([&](const auto& storage) { add(i, storage); }, scores_.storage());
  return std::span(found_).first(count_);
}

double CandidateReader::magnitude(Index i, const Candidate& pair) const {
  const auto* factors = std::get_if<Scores::Factors>(&scores_.storage());
  if (factors == nullptr) return std::abs(pair.score);
  // The d roundings of a dot product add up like √d of them, which cancels the score's 1/√d.
  return sum_products(*factors, i, pair.key, [](double product) { return std::abs(product); });
}

template <class ScoreOf>
void CandidateReader::add_allowed(Index i, const ScoreOf& score_of) {
  const Index keys = scores_.cols();
  Candidate* next = found_.data();
  if (const auto* list = std::get_if<PatternView>(&scores_.allowed())) {
    for (const Index key : list->row(i)) *next++ = {key, score_of(key)};
  } else if (const auto* bytes = std::get_if<std::span<const std::uint8_t>>(&scores_.allowed())) {
    for (Index key = 0; key < keys; ++key) {
      *next = {key, score_of(key)};
      next += (*bytes)[Offset{i} * keys + key] != 0 ? 1 : 0;
    }
  } else {
    for (Index key = 0; key < keys; ++key) *next++ = {key, score_of(key)};
  }
  count_ = next - found_.data();
}

void CandidateReader::add(Index i, const MatrixView& dense) {
  const auto add_row = [&](const auto* first) {
    add_allowed(i, [row = first + i * dense.stride](Index key) -> double { return row[key]; });
  };
  std::visit(add_row, dense.data);
}

void CandidateReader::add(Index i, const Scores::Sparse& sparse) {
  const auto* list = std::get_if<PatternView>(&scores_.allowed());
  const auto* bytes = std::get_if<std::span<const std::uint8_t>>(&scores_.allowed());
  const auto allowed = list != nullptr ? list->row(i) : std::span<const Index>();
  found_.resize(std::max(found_.size(), sparse.pattern.row(i).size()));
  for (Offset at = sparse.pattern.row_start[i]; at < sparse.pattern.row_start[i + 1]; ++at) {
    const Index key = sparse.pattern.columns[at];
    // The reader of masks has sorted each row.
    if (list != nullptr && !std::binary_search(allowed.begin(), allowed.end(), key)) continue;
    if (bytes != nullptr && (*bytes)[Offset{i} * scores_.cols() + key] == 0) continue;
    found_[count_++] = {key, number_at(sparse.values, at)};
  }
}

void CandidateReader::add(Index i, const Scores::Factors& factors) {
  const double scale = 1 / std::sqrt(factors.keys.cols);
  if (packed_keys_.empty()) {
    return add_allowed(i, [&](Index key) {
      return scale * sum_products(factors, i, key, [](double product) { return product; });
    });
  }
  const Index first_row = i - i % kBlockRows;
  if (first_row != block_start_) multiply_block(first_row, factors.queries);
  const double* products = &block_[(i - first_row) * padded(scores_.cols())];
  add_allowed(i, [=](Index key) { return scale * products[key]; });
}

void CandidateReader::multiply_block(Index first_row, const MatrixView& queries) {
  const std::int64_t dim = queries.cols;
  std::vector<double> wide(kBlockRows * dim);
  for (std::int64_t row = 0; row < kBlockRows && first_row + row < queries.rows; ++row) {
    for (std::int64_t t = 0; t < dim; ++t) {
      wide[row * dim + t] = number_at(queries.data, (first_row + row) * queries.stride + t);
    }
  }
  const std::int64_t stride = padded(scores_.cols());
  block_.resize(kBlockRows * stride);
  for (std::int64_t key = 0; key < stride; key += kPanelKeys) {
    for (std::int64_t row = 0; row < kBlockRows; row += kTileRows) {
      multiply_tile(&wide[row * dim], &packed_keys_[key * dim], dim, &block_[row * stride + key],
                    stride);
    }
  }
  block_start_ = first_row;
}

}  // namespace maskopt::cli
