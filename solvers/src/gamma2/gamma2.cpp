#include "maskopt/solvers/gamma2.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "gamma2/ascent.hpp"
#include "maskopt/graph/stacked.hpp"

namespace maskopt {
namespace {

using factorisation::Bounds;
using factorisation::Sparse;

// The certificate's allowances for rounding come to a tenth of this.
constexpr double kLeastTolerance = 1e-9;

/// The entry of largest size, as a positive number.
Eigen::Triplet<double> largest_entry(const Sparse& matrix) {
  Eigen::Triplet<double> largest;
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Sparse::InnerIterator entry(matrix, i); entry; ++entry) {
      const double size = std::abs(entry.value());
      if (!std::isfinite(size)) {
        throw std::invalid_argument(
            std::string("the matrix holds ") + (std::isnan(size) ? "NaN" : "an infinity") +
            " at row " + std::to_string(i) + ", column " + std::to_string(entry.index()));
      }
      if (size > largest.value()) largest = {i, entry.index(), size};
    }
  }
  return largest;
}

void report(Bounds bounds, double scale, double tolerance, Gamma2Result& result) {
  result.lower = scale * bounds.lower;
  result.upper = scale * bounds.upper;
  if (!std::isfinite(result.upper))
    throw std::invalid_argument("gamma2 overflows: scale the matrix down");
  // Scaling rounds only what is subnormal.
  if (result.lower / scale > bounds.lower) result.lower = std::nextafter(result.lower, 0);
  if (result.upper / scale < bounds.upper) result.upper = std::nextafter(result.upper, 1);
  result.min_terms = std::ceil(result.lower);
  result.u = std::move(bounds.u);
  result.v = std::move(bounds.v);
  if (scale != 1) {
    result.u *= std::sqrt(scale);
    result.v *= std::sqrt(scale);
  }
  result.row_weights = bounds.p;
  result.col_weights = bounds.q;
  if (!(result.upper - result.lower <= tolerance * result.lower)) result.status = Status::feasible;
}

}  // namespace

Gamma2Result gamma2(const Sparse& matrix, const Gamma2Options& options) {
  if (!(options.tolerance >= kLeastTolerance && options.tolerance <= 1)) {
    throw std::invalid_argument("tolerance must be from 1e-9 to 1");
  }
  if (options.rank && *options.rank < 1) throw std::invalid_argument("rank must be at least 1");
  Monitor monitor(options, 1);
  Log log(monitor, 0);
  const Eigen::Triplet<double> largest = largest_entry(matrix);
  // A power of two, so that dividing by it rounds nothing.
  const double scale = largest.value() > 0 ? std::ldexp(1.0, std::ilogb(largest.value())) : 1;
  Sparse scaled = matrix / scale;
  scaled.prune(0.0, 0.0);

  Gamma2Result result;
  try {
    monitor.for_each_item(matrix.size(), [&](Index /*item*/, const linalg::Team& team) {
      Bounds bounds{.u = Eigen::MatrixXd(matrix.rows(), 0),
                    .v = Eigen::MatrixXd(matrix.cols(), 0),
                    .p = Eigen::VectorXd::Zero(matrix.rows()),
                    .q = Eigen::VectorXd::Zero(matrix.cols())};
      if (largest.value() > 0 && options.rank) {
        bounds = factorisation::solve_low_rank(scaled, *options.rank, options.tolerance, log, team);
        Log untraced(monitor, 0);
        factorisation::raise_lower_bound(scaled, bounds, untraced, team);
      } else if (largest.value() > 0) {
        bounds = factorisation::solve_exactly(scaled, options.tolerance, log, team);
      }
      if (bounds.lower < largest.value() / scale) {
        bounds.lower = largest.value() / scale;
        bounds.p = Eigen::VectorXd::Unit(matrix.rows(), largest.row());
        bounds.q = Eigen::VectorXd::Unit(matrix.cols(), largest.col());
      }
      if (options.rank) {
        result.proxy = scale * bounds.factor_norm;
        result.fit_error =
            largest.value() > 0 ? std::sqrt(bounds.squared_misfit) / scaled.norm() : 0;
      }
      report(std::move(bounds), scale, options.tolerance, result);
    });
  } catch (const Interrupted& interrupted) {
    result.status = interrupted.status;
  }
  result.iterations = std::ssize(log.rows());
  result.trace = {{"lower", "upper", "gap"}, std::move(log.rows())};
  for (Trace::Row& row : result.trace.rows) {
    row.values[0] *= scale;
    row.values[1] *= scale;
  }
  result.seconds = monitor.seconds();
  return result;
}

Sparse to_sparse(const PatternView& pattern, std::span<const double> values) {
  check_pattern(pattern, "matrix");
  if (values.size() != pattern.columns.size() || !std::in_range<Index>(values.size())) {
    throw std::invalid_argument("the matrix needs one value for each entry, and under 2^31");
  }
  if (rows_ascend(pattern)) {
    const std::vector<Index> start(pattern.row_start.begin(), pattern.row_start.end());
    return Eigen::Map<const Sparse>(pattern.rows, pattern.cols, std::ssize(values), start.data(),
                                    pattern.columns.data(), values.data());
  }
  std::vector<Eigen::Triplet<double>> entries;
  entries.reserve(values.size());
  for (Index i = 0; i < pattern.rows; ++i) {
    for (const Index j : pattern.row(i)) entries.emplace_back(i, j, values[entries.size()]);
  }
  const bool is_mask = std::ranges::all_of(values, [](double x) { return x == 0 || x == 1; });
  Sparse matrix(pattern.rows, pattern.cols);
  matrix.setFromTriplets(entries.begin(), entries.end(),
                         [&](double a, double b) { return is_mask ? std::max(a, b) : a + b; });
  return matrix;
}

}  // namespace maskopt
