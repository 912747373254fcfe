#include "maskopt/linalg/schur.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "maskopt/graph/forest.hpp"

namespace maskopt::linalg {
namespace {

using Eigen::VectorXd;

// An edge is gathered and scattered, which costs about as much as this many SIMD reads.
constexpr Offset kWorkPerEdge = 8;

class Complement {
 public:
  Complement(const SchurSystem& system, const Team& team)
      : system_(system),
        team_(team),
        blocks_(Blocks::split(system.pattern.rows, kWorkPerEdge * std::ssize(system.weights),
                              system.pattern.cols)),
        row_inverse_(system.pattern.rows),
        partial_(system.pattern.cols, blocks_.count),
        diagonal_(system.pattern.cols) {
    const PatternView& pattern = system.pattern;
    VectorXd sums = VectorXd::Zero(pattern.cols);
    VectorXd own = VectorXd::Zero(pattern.cols);
    for (Index i = 0; i < pattern.rows; ++i) {
      double total = 0;
      const Offset end = pattern.row_start[i + 1];
      for (Offset e = pattern.row_start[i]; e < end; ++e) total += system.weights[e];
      const double inverse = row_inverse_[i] = total > 0 ? 1 / total : 0;
      for (Offset e = pattern.row_start[i]; e < end; ++e) {
        const double weight = system.weights[e];
        sums[pattern.columns[e]] += weight;
        own[pattern.columns[e]] += weight * weight * inverse;
      }
    }
    const auto pinned = system.column_extra.array().isInf();
    diagonal_ = pinned.select(sums, sums + system.column_extra);
    const auto pivot = (diagonal_ - own).array();
    scaling_ = (pinned || pivot <= 0).select(0.0, pivot.inverse());
  }

  /// out = V x + Wᵀ y, where y = U⁻¹ (r − W x) is left in `rows`. An empty r means zeros.
  void apply(const VectorXd& x, const VectorXd& r, VectorXd& rows, VectorXd& out) {
    const Offset* start = system_.pattern.row_start.data();
    const Index* columns = system_.pattern.columns.data();
    const float* weights = system_.weights.data();
    team_.run(blocks_.count, [&](int block) {
      double* sums = partial_.col(block).setZero().data();
      const double* in = x.data();
      for (Index i = blocks_.begin(block), last = blocks_.end(block); i < last; ++i) {
        double even = r.size() == 0 ? 0 : r[i];
        double odd = 0;
        const Offset end = start[i + 1];
        Offset e = start[i];
        for (; e + 1 < end; e += 2) {
          even -= weights[e] * in[columns[e]];
          odd -= weights[e + 1] * in[columns[e + 1]];
        }
        if (e < end) even -= weights[e] * in[columns[e]];
        const double y = rows[i] = (even + odd) * row_inverse_[i];
        for (e = start[i]; e < end; ++e) sums[columns[e]] += weights[e] * y;
      }
    });
    out = diagonal_.cwiseProduct(x);
    for (int block = 0; block < blocks_.count; ++block) out += partial_.col(block);
  }

  /// The inverse of the complement's diagonal, with 0 at entries that must not move.
  [[nodiscard]] const VectorXd& scaling() const { return scaling_; }

  /// Power iterations on V⁻¹ Wᵀ U⁻¹ W from `x`, kept orthogonal to the constant vector.
  double coupling(VectorXd x, int steps) {
    VectorXd rows(system_.pattern.rows);
    VectorXd image;
    double square = 0;
    for (int step = 0; step < steps; ++step) {
      x.array() -= x.dot(diagonal_) / diagonal_.sum();
      const double norm = std::sqrt(x.cwiseAbs2().dot(diagonal_));
      if (!(norm > 0)) break;
      x /= norm;
      apply(x, {}, rows, image);
      square = 1 - x.dot(image);
      x = (diagonal_.array() > 0).select(x - image.cwiseQuotient(diagonal_), 0.0);
    }
    return std::sqrt(std::clamp(square, 0.0, 1.0));
  }

 private:
  const SchurSystem& system_;
  const Team& team_;
  Blocks blocks_;
  VectorXd row_inverse_;
  Eigen::MatrixXd partial_;
  VectorXd diagonal_;
  VectorXd scaling_;
};

/// The factors of the system in which W is cut down to its heaviest forest, but U and V are kept.
class Forest {
 public:
  explicit Forest(const SchurSystem& system)
      : rows_(system.pattern.rows), values_(rows_ + system.pattern.cols) {
    const PatternView& pattern = system.pattern;
    const std::vector<graph::Branch> branches = graph::heaviest_forest(pattern, system.weights);
    // A pivot is its branch's weight plus this surplus, which is summed with no cancellation.
    VectorXd surplus(values_.size());
    surplus << VectorXd::Zero(rows_), system.column_extra;
    std::vector<float> rest(system.weights.begin(), system.weights.end());
    for (const graph::Branch& branch : branches) rest[branch.edge] = 0;
    for (Index i = 0; i < rows_; ++i) {
      double sum = 0;
      for (Offset e = pattern.row_start[i]; e < pattern.row_start[i + 1]; ++e) {
        sum += rest[e];
        surplus[rows_ + pattern.columns[e]] += rest[e];
      }
      surplus[i] = sum;
    }
    links_.reserve(branches.size());
    for (const auto [node, parent, edge] : branches) {
      const double weight = system.weights[edge];
      const double share = weight / (surplus[node] + weight);
      surplus[parent] += std::isinf(surplus[node]) ? weight : share * surplus[node];
      surplus[node] += weight;
      links_.push_back({node, parent, share});
    }
    inverse_ = (surplus.array() > 0).select(surplus.cwiseInverse(), 0.0);
  }

  /// The columns' part of the solution for the right side [0; residual].
  void solve(const VectorXd& residual, VectorXd& out) {
    values_ << VectorXd::Zero(rows_), residual;
    for (const Link& link : links_) values_[link.parent] -= link.share * values_[link.node];
    values_.array() *= inverse_.array();
    for (std::size_t at = links_.size(); at-- > 0;) {
      const Link& link = links_[at];
      values_[link.node] -= link.share * values_[link.parent];
    }
    out = values_.tail(residual.size());
  }

 private:
  struct Link {
    Index node;
    Index parent;
    double share;
  };

  Index rows_;
  std::vector<Link> links_;
  VectorXd inverse_;
  VectorXd values_;
};

}  // namespace

SchurSolution solve(const SchurSystem& system, VectorXd columns, const SchurLimits& limits,
                    const Team& team) {
  Complement complement(system, team);
  std::optional<Forest> forest;
  if (limits.forest) forest.emplace(system);
  SchurSolution solution{VectorXd::Zero(system.pattern.rows), std::move(columns)};
  VectorXd residual = system.column_side;
  VectorXd image(system.pattern.cols);
  if (system.row_side.size() > 0 || !solution.columns.isZero(0)) {
    complement.apply(solution.columns, system.row_side, solution.rows, image);
    residual -= image;
  }
  VectorXd scaled;
  const auto precondition = [&] {
    if (forest) {
      forest->solve(residual, scaled);
    } else {
      scaled = complement.scaling().cwiseProduct(residual);
    }
    return residual.dot(scaled);
  };
  double size = precondition();
  VectorXd direction = scaled;
  VectorXd row_direction(system.pattern.rows);
  const double enough = std::min(size * limits.tolerance * limits.tolerance, limits.most_error);
  while (size > enough && solution.steps < limits.steps) {
    complement.apply(direction, {}, row_direction, image);
    const double length = size / direction.dot(image);
    if (!(length > 0 && std::isfinite(length))) break;
    ++solution.steps;
    solution.columns += length * direction;
    solution.rows += length * row_direction;
    residual -= length * image;
    const double before = std::exchange(size, precondition());
    direction = scaled + (size / before) * direction;
  }
  // The solution is rich in the slow modes, so few iterations are needed from it.
  if (limits.power_steps > 0) {
    solution.coupling = complement.coupling(solution.columns, limits.power_steps);
  }
  return solution;
}

}  // namespace maskopt::linalg
