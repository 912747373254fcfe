#include "maskopt/io/blocks.hpp"

#include "maskopt/io/write.hpp"
#include "matrix.hpp"
#include "support.hpp"

namespace maskopt::io {

Eigen::SparseMatrix<double, Eigen::RowMajor> read_real_matrix(const std::string& path,
                                                              const ReadOptions& options) {
  return reading(path, [&]() -> Eigen::SparseMatrix<double, Eigen::RowMajor> {
    const Matrix matrix = read_two_axes(path, false, options);
    if (const auto* sparse = std::get_if<SparseMatrix>(&matrix)) {
      return to_sparse(sparse->pattern(), as_doubles(sparse->values));
    }
    const auto& dense = std::get<Array>(matrix);
    const Shared<double> values = as_doubles(dense.elements);
    using Rows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    return Eigen::Map<const Rows>(values.data(), dense.shape[0], dense.shape[1]).sparseView(0, 0);
  });
}

PlanMembers read_plan_members(const std::string& path, const ReadOptions& options) {
  check_extension(path, ".npz");
  PlanMembers members;
  for (const std::string& name : BlockPlan::member_names()) {
    const std::optional<Array> member = read_result_member(path, name, options);
    if (!member) continue;
    reading(path, [&] {
      const Shared<std::int64_t> list = as_integers<std::int64_t>(member->elements, name.c_str());
      // A plan takes memory for every row and column, however few its file lists.
      if (name == "shape" && list.size() == 2) {
        check_sides(static_cast<double>(list[0]), static_cast<double>(list[1]));
      }
      members[name].assign(list.begin(), list.end());
    });
  }
  return members;
}

BlockPlan read_plan(const std::string& path, const ReadOptions& options) {
  const PlanMembers members = read_plan_members(path, options);
  return reading(path, [&] { return BlockPlan::from_members(members); });
}

void write_plan(const StagedFile& file, const BlockPlan& plan) {
  Members arrays;
  for (auto& [name, list] : plan.members()) {
    Array& array = arrays[name];
    array.shape = {std::ssize(list)};
    if (std::ranges::all_of(list, [](std::int64_t value) { return value <= kMaxIndex; })) {
      array.elements = Shared<Index>(std::vector<Index>(list.begin(), list.end()));
    } else {
      array.elements = Shared<std::int64_t>(std::move(list));
    }
  }
  write_result(file, arrays);
}

void write_factors(const StagedFile& file, const Gamma2Result& result) {
  const auto by_rows = [](const Eigen::MatrixXd& matrix, Shape shape) {
    const Eigen::MatrixXd turned = matrix.transpose();
    return Array{std::move(shape),
                 Shared<double>(std::vector<double>(turned.data(), turned.data() + turned.size()))};
  };
  write_result(file, {{"lower", {{}, Shared<double>(std::vector{result.lower})}},
                      {"upper", {{}, Shared<double>(std::vector{result.upper})}},
                      {"u", by_rows(result.u, {result.u.rows(), result.u.cols()})},
                      {"v", by_rows(result.v, {result.v.rows(), result.v.cols()})},
                      {"row_weights", by_rows(result.row_weights, {result.u.rows()})},
                      {"col_weights", by_rows(result.col_weights, {result.v.rows()})}});
}

}  // namespace maskopt::io
