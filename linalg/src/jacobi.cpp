#include "maskopt/linalg/jacobi.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "jacobi.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef MASKOPT_JACOBI_LAYOUT
#define MASKOPT_JACOBI_LAYOUT
namespace maskopt::linalg {
// Columns to a block. As many independent pairs hide the latency of each one's square roots.
constexpr int kBlock = 8;

struct Sweep {
  Columns::Map lead;
  Columns::Map follower;
  /// The columns, longest first, and their squared norms by column.
  const Index* order;
  double* squares;
  double negligible_square;
  /// Pairs with a smaller squared cosine are left alone.
  double least_square_cosine;
};
}  // namespace maskopt::linalg
#endif

HWY_BEFORE_NAMESPACE();
namespace maskopt::linalg::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, 8>;

struct Pair {
  Index first;
  Index second;
  double dot;
  double cosine;
  double sine;
};

HWY_INLINE double dot(const double* x, const double* y, Offset length) {
  const Tag tag;
  const Offset lanes = hn::Lanes(tag);
  auto even = hn::Zero(tag);
  auto odd = even;
  Offset t = 0;
  for (; t + 2 * lanes <= length; t += 2 * lanes) {
    even = hn::MulAdd(hn::Load(tag, x + t), hn::Load(tag, y + t), even);
    odd = hn::MulAdd(hn::Load(tag, x + t + lanes), hn::Load(tag, y + t + lanes), odd);
  }
  if (t < length) even = hn::MulAdd(hn::Load(tag, x + t), hn::Load(tag, y + t), even);
  return hn::GetLane(hn::SumOfLanes(tag, hn::Add(even, odd)));
}

HWY_INLINE void rotate(Columns::Map& matrix, const Pair& pair) {
  const Tag tag;
  const Offset length = matrix.outerStride();
  double* x = matrix.data() + pair.first * length;
  double* y = matrix.data() + pair.second * length;
  const auto cosine = hn::Set(tag, pair.cosine);
  const auto sine = hn::Set(tag, pair.sine);
  for (Offset t = 0; t < length; t += hn::Lanes(tag)) {
    const auto a = hn::Load(tag, x + t);
    const auto b = hn::Load(tag, y + t);
    hn::Store(hn::NegMulAdd(sine, b, hn::Mul(cosine, a)), tag, x + t);
    hn::Store(hn::MulAdd(sine, a, hn::Mul(cosine, b)), tag, y + t);
  }
}

/// Rotates every pair with a column in each block. Returns the largest squared cosine that it met.
double rotate_blocks(Sweep sweep, int first_block, int second_block) {
  const Offset length = sweep.lead.outerStride();
  const double* lead = sweep.lead.data();
  double largest = 0;
  std::array<Pair, kBlock> pairs{};
  for (int turn = 0; turn < kBlock; ++turn) {
    int count = 0;
    for (int k = 0; k < kBlock; ++k) {
      const int left = first_block * kBlock + k;
      const int right = second_block * kBlock + (k ^ turn);
      if (left >= right || right >= sweep.lead.cols()) continue;
      const Index a = sweep.order[left];
      const Index b = sweep.order[right];
      if (std::min(sweep.squares[a], sweep.squares[b]) <= sweep.negligible_square) continue;
      pairs[count++] = {a, b, dot(lead + a * length, lead + b * length, length)};
    }
    int chosen = 0;
    for (Pair pair : std::span(pairs).first(count)) {
      double& a = sweep.squares[pair.first];
      double& b = sweep.squares[pair.second];
      if (pair.dot * pair.dot <= sweep.least_square_cosine * a * b) continue;
      largest = std::max(largest, pair.dot * pair.dot / (a * b));
      const double half = (b - a) / 2;
      const double tangent =
          pair.dot / (half + std::copysign(std::sqrt(half * half + pair.dot * pair.dot), half));
      pair.cosine = 1 / std::sqrt(1 + tangent * tangent);
      pair.sine = pair.cosine * tangent;
      a -= tangent * pair.dot;
      b += tangent * pair.dot;
      pairs[chosen++] = pair;
    }
    for (const Pair& pair : std::span(pairs).first(chosen)) {
      rotate(sweep.lead, pair);
      rotate(sweep.follower, pair);
    }
  }
  return largest;
}

}  // namespace maskopt::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace maskopt::linalg {

HWY_EXPORT(rotate_blocks);

namespace {

// Convergence is quadratic and takes about ten sweeps from cold. This only bounds rounding noise.
constexpr int kMostSweeps = 60;
// Cosines below this are rounding.
constexpr double kLeastCosine = 1e-14;
// Shorter columns move between cores for longer than they take to rotate.
constexpr Offset kLeastSharedLength = 512;

/// Visits the pairs of blocks by antidiagonals. That has the effect of going row by row, which
/// converges fastest, but the pairs of one antidiagonal share no block.
double sweep_once(const Sweep& sweep, const Team& team) {
  const auto blocks = static_cast<int>((sweep.lead.cols() + kBlock - 1) / kBlock);
  std::vector<double> largest(blocks);
  for (int sum = 0; sum <= 2 * (blocks - 1); ++sum) {
    const int first = std::max(0, sum - blocks + 1);
    const int count = sum / 2 - first + 1;
    const int tasks = std::min(count, team.threads());
    team.run(tasks, [&](int task) {
      for (int k = first + count * task / tasks; k < first + count * (task + 1) / tasks; ++k) {
        largest[k] = std::max(largest[k], HWY_DYNAMIC_DISPATCH(rotate_blocks)(sweep, k, sum - k));
      }
    });
  }
  return std::sqrt(std::ranges::max(largest));
}

MatrixView as_rows(const Columns& columns) {
  const Columns::ConstMap map = columns.matrix();
  return {map.data(), map.cols(), map.rows(), map.outerStride()};
}

}  // namespace

void orthogonalise(Columns& lead, Columns& follower, double tolerance, const Team& team) {
  std::vector<Index> order(lead.matrix().cols());
  if (order.size() < 2) return;
  std::iota(order.begin(), order.end(), 0);
  const Team alone(team.poller());
  const bool shared = lead.matrix().rows() + follower.matrix().rows() >= kLeastSharedLength;
  const double least_cosine = std::max(kLeastCosine, tolerance * tolerance);
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    Eigen::VectorXd squares = lead.matrix().colwise().squaredNorm();
    std::ranges::sort(order, {}, [&](Index k) { return std::pair(-squares[k], k); });
    const double negligible = kNegligibleColumn * kNegligibleColumn * squares.maxCoeff();
    const Sweep state{lead.matrix(),  follower.matrix(), order.data(),
                      squares.data(), negligible,        least_cosine * least_cosine};
    if (sweep_once(state, shared ? team : alone) <= tolerance) return;
  }
}

Columns inner_products(const Columns& left, const Columns& right, const Team& team) {
  const MatrixView keys = as_rows(left);
  const MatrixView queries = as_rows(right);
  std::vector<Index> all(std::max(keys.rows, queries.rows));
  std::iota(all.begin(), all.end(), 0);
  const PackedKeys<double> packed(keys, std::span(all).first(keys.rows));
  Columns result(keys.rows, queries.rows);
  team.run(static_cast<int>((queries.rows + kTileRows - 1) / kTileRows), [&](int tile) {
    const Offset first = Offset{tile} * kTileRows;
    const Offset count = std::min<Offset>(kTileRows, queries.rows - first);
    Buffer<double> scores(kTileRows * packed.stride());
    packed.multiply(queries, std::span(all).subspan(first, count), scores.data());
    // Scores are divided by the root of their depth.
    result.matrix().middleCols(first, count) =
        std::sqrt(static_cast<double>(keys.cols)) *
        Columns::Map(scores.data(), keys.rows, count, {packed.stride()});
  });
  return result;
}

}  // namespace maskopt::linalg
#endif
