// The singular value decomposition by one-sided Jacobi rotations. Unlike the usual methods it
// profits from a good start, and finds the small singular values of a scaled matrix accurately.
#pragma once

#include <Eigen/Core>

#include "maskopt/linalg/buffer.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt::linalg {

/// A matrix whose columns are padded with zeros to whole cache lines.
class Columns {
 public:
  using Map = Eigen::Map<Eigen::MatrixXd, 0, Eigen::OuterStride<>>;
  using ConstMap = Eigen::Map<const Eigen::MatrixXd, 0, Eigen::OuterStride<>>;

  Columns() = default;
  Columns(Offset rows, Offset cols)
      : rows_(rows), cols_(cols), stride_((rows + 7) / 8 * 8), numbers_(stride_ * cols, 0.0) {}
  template <class Derived>
  explicit Columns(const Eigen::MatrixBase<Derived>& from) : Columns(from.rows(), from.cols()) {
    matrix() = from;
  }

  [[nodiscard]] Map matrix() { return {numbers_.data(), rows_, cols_, {stride_}}; }
  [[nodiscard]] ConstMap matrix() const { return {numbers_.data(), rows_, cols_, {stride_}}; }

 private:
  Offset rows_ = 0;
  Offset cols_ = 0;
  Offset stride_ = 0;
  Buffer<double> numbers_;
};

/// A column whose norm is below this share of the largest counts as zero.
constexpr double kNegligibleColumn = 1e-13;

/// Rotates pairs of columns of `lead` until a sweep meets no cosine above `tolerance`, which
/// leaves about its square. `follower` gets the same rotations, so lead × followerᵀ is unchanged.
/// The result has the same bits for any team.
void orthogonalise(Columns& lead, Columns& follower, double tolerance, const Team& team);

/// leftᵀ × right.
Columns inner_products(const Columns& left, const Columns& right, const Team& team);

}  // namespace maskopt::linalg
