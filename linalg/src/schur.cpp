#include "maskopt/linalg/schur.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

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

 private:
  const SchurSystem& system_;
  const Team& team_;
  Blocks blocks_;
  VectorXd row_inverse_;
  Eigen::MatrixXd partial_;
  VectorXd diagonal_;
  VectorXd scaling_;
};

}  // namespace

SchurSolution solve(const SchurSystem& system, VectorXd columns, const SchurLimits& limits,
                    const Team& team) {
  Complement complement(system, team);
  const VectorXd& scaling = complement.scaling();
  SchurSolution solution{VectorXd::Zero(system.pattern.rows), std::move(columns)};
  VectorXd residual = system.column_side;
  VectorXd image(system.pattern.cols);
  if (system.row_side.size() > 0 || !solution.columns.isZero(0)) {
    complement.apply(solution.columns, system.row_side, solution.rows, image);
    residual -= image;
  }
  VectorXd direction = scaling.cwiseProduct(residual);
  VectorXd row_direction(system.pattern.rows);
  double size = residual.dot(direction);
  const double enough = size * limits.tolerance * limits.tolerance;
  while (size > enough && solution.steps < limits.steps) {
    complement.apply(direction, {}, row_direction, image);
    const double length = size / direction.dot(image);
    if (!(length > 0 && std::isfinite(length))) break;
    ++solution.steps;
    solution.columns += length * direction;
    solution.rows += length * row_direction;
    residual -= length * image;
    const double before = std::exchange(size, residual.cwiseAbs2().dot(scaling));
    direction = scaling.cwiseProduct(residual) + (size / before) * direction;
  }
  return solution;
}

}  // namespace maskopt::linalg
