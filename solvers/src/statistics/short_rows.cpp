// A key is kept if fewer than w others beat it. Counting that for several rows at once needs no
// branch, and the compiler makes vector code of it.
#include "statistics/short_rows.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

namespace maskopt {
namespace {

// The comparisons grow with the square of a row's length. Past this a selection is faster.
constexpr Offset kLongestRowBytes = 128;
constexpr Index kRowsAtOnce = 16;

/// For up to kRowsAtOnce rows from `first` on. False if a score is not finite.
template <class Real>
bool rank_rows(const Real* first, Index rows, const MatrixView& shape, Index width, Index* out) {
  constexpr Offset kLongest = kLongestRowBytes / sizeof(Real);
  using Lanes = Eigen::Array<Real, kRowsAtOnce, 1>;
  std::array<Lanes, kLongest> scores;
  Lanes zeros = Lanes::Zero();
  for (Index j = 0; j < shape.cols; ++j) {
    scores[j].setZero();
    for (Index r = 0; r < rows; ++r) scores[j][r] = first[r * shape.stride + j];
    zeros += scores[j] * 0;
  }
  if (zeros.sum() != 0) return false;
  std::array<Lanes, kLongest> beaten_by;
  for (Index j = 0; j < shape.cols; ++j) {
    const Lanes own = scores[j];
    Lanes beats = Lanes::Zero();
    for (Index k = 0; k < j; ++k) {
      const Lanes wins = Lanes::NullaryExpr([&](Offset r) { return Real(own[r] > scores[k][r]); });
      beats += wins;
      beaten_by[k] += wins;
    }
    beaten_by[j] = static_cast<Real>(j) - beats;
  }
  for (Index r = 0; r < rows; ++r) {
    std::array<Index, kLongest + 1> kept;
    Index count = 0;
    for (Index j = 0; j < shape.cols; ++j) {
      kept[count] = j;
      count += static_cast<Index>(beaten_by[j][r] < static_cast<Real>(width));
    }
    out = std::copy_n(kept.begin(), width, out);
  }
  return true;
}

template <class Real>
std::optional<Pattern> rank_all(const Real* scores, const MatrixView& shape, Index width,
                                const linalg::Team& team) {
  if (shape.cols * Offset{sizeof(Real)} > kLongestRowBytes) return std::nullopt;
  const auto rows = static_cast<Index>(shape.rows);
  Pattern mask{rows, static_cast<Index>(shape.cols), std::vector<Offset>(rows + 1),
               std::vector<Index>(shape.rows * width)};
  for (Index i = 0; i <= rows; ++i) mask.row_start[i] = Offset{i} * width;
  const auto blocks = linalg::Blocks::split(rows, shape.rows * shape.cols, 0);
  std::atomic<bool> finite = true;
  team.run(blocks.count, [&](int block) {
    for (Index i = blocks.begin(block); finite && i < blocks.end(block); i += kRowsAtOnce) {
      if (!rank_rows(scores + i * shape.stride, std::min(kRowsAtOnce, blocks.end(block) - i), shape,
                     width, mask.columns.data() + mask.row_start[i])) {
        finite = false;
      }
    }
  });
  return finite ? std::optional(std::move(mask)) : std::nullopt;
}

}  // namespace

std::optional<Pattern> top_of_short_rows(const Scores& scores, Index width,
                                         const linalg::Team& team) {
  const auto* dense = std::get_if<MatrixView>(&scores.storage());
  if (dense == nullptr || !std::holds_alternative<std::monostate>(scores.allowed()))
    return std::nullopt;
  return std::visit([&](const auto* first) { return rank_all(first, *dense, width, team); },
                    dense->data);
}

}  // namespace maskopt
