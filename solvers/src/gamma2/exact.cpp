// Equal rows or columns do not change γ₂, and that of a direct sum is the largest of its parts'.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

#include "gamma2/ascent.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/linalg/pacer.hpp"

namespace maskopt::factorisation {
namespace {

using linalg::Columns;

// A part this large takes minutes, and the cost grows with the cube.
constexpr Offset kLargestSide = 2048;
// A part of smaller entries is scaled up, since their fourth powers could underflow.
constexpr double kTinyPart = 1e-20;
// In a sparser matrix, an iteration carries weight only a short way.
constexpr double kSparse = 0.1;
// The leading singular values of a band are so close that its vectors need this accuracy.
constexpr double kStartCosine = 1e-4;
// No row starts with less than this share of the uniform weight.
constexpr double kLeastStartShare = 1e-3;

/// For each row, the first row that equals it.
std::vector<Index> first_equals(const Sparse& matrix, linalg::Pacer& pace) {
  const auto columns = [&](Index i) {
    const auto* start = matrix.outerIndexPtr();
    return std::span(matrix.innerIndexPtr() + start[i], matrix.innerIndexPtr() + start[i + 1]);
  };
  const auto values = [&](Index i) {
    return std::span(matrix.valuePtr() + matrix.outerIndexPtr()[i], columns(i).size());
  };
  const auto before = [&](Index a, Index b) {
    pace(std::ssize(columns(a)));
    return std::ranges::equal(columns(a), columns(b))
               ? std::ranges::lexicographical_compare(values(a), values(b))
               : std::ranges::lexicographical_compare(columns(a), columns(b));
  };
  std::set<Index, decltype(before)> seen(before);
  std::vector<Index> first(matrix.rows());
  for (Index i = 0; i < matrix.rows(); ++i) first[i] = *seen.insert(i).first;
  return first;
}

/// The distinct rows, then the distinct columns, of a connected part.
using Part = std::array<std::vector<Index>, 2>;
using Firsts = std::array<std::vector<Index>, 2>;

std::vector<Part> connected_parts(const std::array<const Sparse*, 2>& sides, const Firsts& first) {
  std::array seen{std::vector<bool>(first[0].size()), std::vector<bool>(first[1].size())};
  std::vector<Part> parts;
  for (Index root = 0; root < std::ssize(first[0]); ++root) {
    if (seen[0][root] || first[0][root] != root || sides[0]->row(root).nonZeros() == 0) continue;
    Part& part = parts.emplace_back();
    seen[0][root] = true;
    for (std::vector<std::pair<int, Index>> open{{0, root}}; !open.empty();) {
      const auto [side, line] = open.back();
      open.pop_back();
      part[side].push_back(line);
      for (Sparse::InnerIterator entry(*sides[side], line); entry; ++entry) {
        const Index other = first[1 - side][entry.index()];
        if (seen[1 - side][other]) continue;
        seen[1 - side][other] = true;
        open.emplace_back(1 - side, other);
      }
    }
    for (std::vector<Index>& lines : part) std::ranges::sort(lines);
  }
  return parts;
}

Offset area_of(const Part& part) { return std::ssize(part[0]) * std::ssize(part[1]); }

/// The largest part comes first.
void check_size(const Sparse& matrix, const std::vector<Part>& parts) {
  Offset width = 0;
  Offset widest = 0;
  for (const auto& [rows, cols] : parts) {
    widest = std::max(widest, std::min(std::ssize(rows), std::ssize(cols)));
    width += std::min(std::ssize(rows), std::ssize(cols));
  }
  const Offset factors = width * (matrix.rows() + matrix.cols());
  if (widest <= kLargestSide && factors <= kLargestFactors) {
    require_memory(static_cast<double>(factors) * sizeof(double), "the pair of factors");
    if (!parts.empty())
      require_room(area_of(parts[0]), std::ssize(parts[0][0]) + std::ssize(parts[0][1]));
    return;
  }
  throw std::invalid_argument(
      "the matrix is too large for exact bounds, which allow a connected part 2048 distinct rows "
      "or columns and the factors 2^27 numbers; give a rank to get a low-rank proxy");
}

MatrixXd dense_part(const Sparse& matrix, const Part& part) {
  const auto& [rows, cols] = part;
  MatrixXd dense = MatrixXd::Zero(std::ssize(rows), std::ssize(cols));
  for (Offset i = 0; i < dense.rows(); ++i) {
    auto place = cols.begin();
    for (Sparse::InnerIterator entry(matrix, rows[i]); entry; ++entry) {
      while (place != cols.end() && *place < entry.index()) ++place;
      if (place != cols.end() && *place == entry.index()) {
        dense(i, place - cols.begin()) = entry.value();
      }
    }
  }
  return dense;
}

/// Starts from the squares of the leading singular vectors. For a sparse matrix without negative
/// entries they are near the best weights, which saves a narrow band four iterations in five.
void start_from_leading_vectors(const MatrixXd& matrix, Weighted& start, const linalg::Team& team) {
  start.left = Columns(matrix);
  orthogonalise(start.left, start.right, kStartCosine, team);
  Offset leading = 0;
  start.left.matrix().colwise().squaredNorm().maxCoeff(&leading);
  const auto roots = [&](const Columns& vectors) -> VectorXd {
    const VectorXd unit = vectors.matrix().col(leading).normalized();
    return (unit.array().square() + kLeastStartShare / static_cast<double>(unit.size())).sqrt();
  };
  start.root_p = roots(start.left);
  start.root_q = roots(start.right);
}

Bounds solve_dense(const MatrixXd& matrix, Goal goal, Log& log, const linalg::Team& team) {
  if (matrix.rows() < matrix.cols()) {
    Bounds bounds = solve_dense(matrix.transpose(), goal, log, team);
    bounds.u.swap(bounds.v);
    bounds.p.swap(bounds.q);
    return bounds;
  }
  if (const auto basis = narrow_row_space(matrix, goal.tolerance, team)) {
    return certify(matrix, ascend_factored(matrix * *basis, *basis, goal, log, team), team);
  }
  // The last right singular vectors are nearly the next ones.
  const auto reweigh = [&](Weighted& svd, const VectorXd& root_p, const VectorXd& root_q) {
    svd.root_p = root_p;
    svd.root_q = root_q;
    const Columns weighted(root_q.asDiagonal() * matrix.transpose() * root_p.asDiagonal());
    svd.left = inner_products(weighted, svd.right, team);
  };
  Weighted start{VectorXd::Ones(matrix.rows()),
                 VectorXd::Ones(matrix.cols()),
                 {},
                 Columns(MatrixXd::Identity(matrix.cols(), matrix.cols()))};
  const double density = (matrix.array() != 0).cast<double>().mean();
  if (density < kSparse && matrix.minCoeff() >= 0) start_from_leading_vectors(matrix, start, team);
  return certify(matrix, ascend(std::move(start), reweigh, goal, log, team), team);
}

/// The parts' factors of one side, each in columns of its own, with a row for every twin.
Factor joined(const std::vector<Part>& parts, const std::vector<Bounds>& solved, int side,
              const std::vector<Index>& first, linalg::Pacer& pace) {
  Offset width = 0;
  for (const Bounds& one : solved) width += one.u.cols();
  Factor whole(std::ssize(first), width);
  VectorXd distinct = VectorXd::Zero(whole.rows());
  Offset used = 0;
  for (std::size_t at = 0; at < parts.size(); ++at) {
    for (const auto column : (side == 0 ? solved[at].u : solved[at].v).colwise()) {
      pace(whole.rows());
      distinct(parts[at][side]) = column;
      whole.col(used++) = distinct(std::span(first));
    }
    distinct(parts[at][side]).setZero();
  }
  return whole;
}

}  // namespace

Bounds solve_exactly(const Sparse& matrix, double tolerance, Log& log, const linalg::Team& team) {
  linalg::Pacer pace(team);
  const Sparse transposed = matrix.transpose();
  const Firsts first{first_equals(matrix, pace), first_equals(transposed, pace)};
  std::vector<Part> parts = connected_parts({&matrix, &transposed}, first);
  // The largest is the likeliest to outdo the others, which then need few iterations.
  std::ranges::stable_sort(parts, std::greater(), area_of);
  check_size(matrix, parts);
  Bounds whole;
  std::vector<Bounds> solved;
  double misfit = 0;
  for (const Part& part : parts) {
    const MatrixXd dense = dense_part(matrix, part);
    const double largest = dense.cwiseAbs().maxCoeff();
    const double scale = largest < kTinyPart ? largest : 1;
    Bounds& one = solved.emplace_back(
        solve_dense(dense / scale, {tolerance, whole.lower / scale}, log, team));
    one.u *= std::sqrt(scale);
    one.v *= std::sqrt(scale);
    whole.upper = std::max(whole.upper, scale * one.upper);
    misfit = std::max(misfit, scale * one.largest_misfit);
    if (scale * one.lower <= whole.lower) continue;
    whole.lower = scale * one.lower;
    whole.p.setZero(matrix.rows())(part[0]) = one.p;
    whole.q.setZero(matrix.cols())(part[1]) = one.q;
  }
  whole.upper += misfit * std::sqrt(static_cast<double>(matrix.cols()));
  whole.u = joined(parts, solved, 0, first[0], pace);
  whole.v = joined(parts, solved, 1, first[1], pace);
  return whole;
}

}  // namespace maskopt::factorisation
