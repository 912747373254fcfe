// The files of `decompose`, `aggregate` and `gamma2`. Errors are those of read.hpp and write.hpp.
#pragma once

#include <Eigen/SparseCore>
#include <string>

#include "maskopt/io/read.hpp"
#include "maskopt/io/staged_file.hpp"
#include "maskopt/solvers/block_plan.hpp"
#include "maskopt/solvers/gamma2.hpp"

namespace maskopt::io {

/// One real matrix. A text file whose header names rows and columns is an edge list.
Eigen::SparseMatrix<double, Eigen::RowMajor> read_real_matrix(const std::string& path,
                                                              const ReadOptions& options = {});

/// The lists of a plan's file, as yet unchecked.
PlanMembers read_plan_members(const std::string& path, const ReadOptions& options = {});

/// Checks the plan as BlockPlan::from_members does.
BlockPlan read_plan(const std::string& path, const ReadOptions& options = {});

/// These write .npz archives.
void write_plan(const StagedFile& file, const BlockPlan& plan);
void write_factors(const StagedFile& file, const Gamma2Result& result);

}  // namespace maskopt::io
