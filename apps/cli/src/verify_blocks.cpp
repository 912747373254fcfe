// Checks a block plan, or bounds on γ₂, against the matrix and without the searches that made them.
#include <fmt/core.h>

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "block_commands.hpp"
#include "maskopt/io/blocks.hpp"
#include "verdict.hpp"

namespace maskopt::cli {
namespace {

using Eigen::MatrixXd;
using Sparse = Eigen::SparseMatrix<double, Eigen::RowMajor>;

// How far, relative to a bound, this check's own rounding may reach.
constexpr double kRounding = 1e-9;
// Rows and columns with weight. The trace norm takes a minute at this size.
constexpr Offset kLargestSupport = 6000;
// Entries of U Vᵀ that are formed at a time.
constexpr Offset kTile = 1 << 22;

Report judge_plan(const BlockPlan& plan, const Pattern& mask) {
  if (plan.rows() != mask.rows || plan.cols() != mask.cols) {
    return invalid(fmt::format("the plan is {} x {}, but the mask is {} x {}", plan.rows(),
                               plan.cols(), mask.rows, mask.cols));
  }
  const Pattern sum = to_mask(plan);
  for (Index i = 0; i < mask.rows; ++i) {
    if (std::ranges::equal(sum.row(i), mask.row(i))) continue;
    return invalid(fmt::format("the plan and the mask differ in row {}", i));
  }
  return {{"status", "feasible"},
          {"terms", plan.terms().count()},
          {"residual_entries", plan.terms().residual_entries()},
          {"row_reads", plan.row_reads()}};
}

/// A member with `rows` rows: a number is 1 × 1, and a list is one column.
MatrixXd read_member(const std::string& path, const char* name, Offset rows,
                     const io::ReadOptions& options) {
  const std::optional<io::Array> array = io::read_result_member(path, name, options);
  if (!array) throw std::invalid_argument(fmt::format("{}: has no member '{}'", path, name));
  const io::Shape& shape = array->shape;
  const io::Shared<double> numbers = io::as_doubles(array->elements);
  if (shape.size() > 2 || (shape.empty() ? 1 : shape[0]) != rows) return {};
  return Eigen::Map<const MatrixXd>(numbers.data(), shape.size() == 2 ? shape[1] : 1, rows)
      .transpose();
}

/// The positions with weight, as a matrix that picks them out and scales by their roots.
Sparse picker(const MatrixXd& weights) {
  const double total = weights.sum();
  Sparse roots((weights.array() > 0).count(), weights.rows());
  roots.reserve(Eigen::VectorXi::Ones(roots.rows()));
  for (Offset at = 0, row = 0; at < weights.rows(); ++at) {
    if (weights(at) > 0) roots.insert(row++, at) = std::sqrt(weights(at) / total);
  }
  return roots;
}

/// The eigenvalues of [[0, M], [Mᵀ, 0]] are M's singular values, with both signs.
double trace_norm(const Sparse& matrix) {
  const Offset side = matrix.rows() + matrix.cols();
  if (side > kLargestSupport) {
    throw std::invalid_argument(
        fmt::format("the weights cover {} rows and columns, but verify takes at most {}", side,
                    kLargestSupport));
  }
  if (matrix.size() == 0) return 0;
  MatrixXd both = MatrixXd::Zero(side, side);
  both.bottomLeftCorner(matrix.rows(), matrix.cols()) = matrix;
  return both.selfadjointView<Eigen::Lower>().eigenvalues().cwiseAbs().sum() / 2;
}

double factor_bound(const Sparse& matrix, const MatrixXd& u, const MatrixXd& v) {
  if (matrix.size() == 0) return 0;
  const Offset height = std::max<Offset>(1, kTile / matrix.cols());
  double misfit = 0;
  for (Offset first = 0; first < matrix.rows(); first += height) {
    const Offset count = std::min(height, matrix.rows() - first);
    MatrixXd rest = u.middleRows(first, count) * v.transpose();
    rest -= matrix.middleRows(first, count);
    misfit = std::max(rest.rowwise().stableNorm().maxCoeff<Eigen::PropagateNaN>(), misfit);
  }
  return u.rowwise().norm().maxCoeff() * v.rowwise().norm().maxCoeff() + misfit;
}

Report judge_bounds(const std::string& path, const Sparse& matrix, double tolerance,
                    const io::ReadOptions& options) {
  const MatrixXd lower = read_member(path, "lower", 1, options);
  const MatrixXd upper = read_member(path, "upper", 1, options);
  const MatrixXd u = read_member(path, "u", matrix.rows(), options);
  const MatrixXd v = read_member(path, "v", matrix.cols(), options);
  const MatrixXd p = read_member(path, "row_weights", matrix.rows(), options);
  const MatrixXd q = read_member(path, "col_weights", matrix.cols(), options);
  if (lower.size() != 1 || upper.size() != 1 || u.rows() != matrix.rows() ||
      v.rows() != matrix.cols() || u.cols() != v.cols() || p.size() != matrix.rows() ||
      q.size() != matrix.cols()) {
    return invalid(
        fmt::format("it does not fit a matrix of {} x {}", matrix.rows(), matrix.cols()));
  }
  if (!u.allFinite() || !v.allFinite() || !p.allFinite() || !q.allFinite() ||
      (p.array() < 0).any() || (q.array() < 0).any()) {
    return invalid("a factor or a weight is not finite, or a weight is negative");
  }
  const double below = trace_norm(picker(p) * matrix * Sparse(picker(q).transpose()));
  const double above = factor_bound(matrix, u, v);
  if (!(lower(0) <= below * (1 + kRounding))) {
    return invalid(fmt::format("the weights prove a lower bound of only {}", below));
  }
  if (!(upper(0) >= above * (1 - kRounding))) {
    return invalid(fmt::format("the factors prove an upper bound of only {}", above));
  }
  const bool tight = above - below <= tolerance * below;
  return {{"status", tight ? "optimal" : "feasible"}, {"lower", below}, {"upper", above}};
}

}  // namespace

Exit run(const VerifyBlocksCommand& command, const CommonFlags& common) {
  if (io::read_result_member(command.result, "row_weights", common.read)) {
    const Sparse matrix = io::read_real_matrix(command.matrix, common.read);
    return announce_verdict(command.result, common, [&] {
      return judge_bounds(command.result, matrix, command.tolerance, common.read);
    });
  }
  const Pattern mask = io::read_pattern(command.matrix, common.read);
  const PlanMembers members = io::read_plan_members(command.result, common.read);
  return announce_verdict(command.result, common, [&] {
    try {
      return judge_plan(BlockPlan::from_members(members), mask);
    } catch (const std::invalid_argument& error) {
      return invalid(error.what());
    }
  });
}

}  // namespace maskopt::cli
