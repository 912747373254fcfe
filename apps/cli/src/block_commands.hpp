// The commands for signed block plans and γ₂.
#pragma once

#include <optional>
#include <string>

#include "commands.hpp"
#include "maskopt/solvers/gamma2.hpp"

namespace maskopt::cli {

struct DecomposeCommand {
  std::string mask;
  int max_terms = 32;
  std::optional<double> rectangle_penalty;
  SolveFlags solve;
};

struct AggregateCommand {
  std::string plan;
  std::string values;
  /// Features, for linear attention.
  std::string queries;
  std::string keys;
  bool transpose = false;
  bool mean = false;
  bool approximate = false;
  SolveFlags solve;
};

struct Gamma2Command {
  std::string matrix;
  double tolerance = Gamma2Options{}.tolerance;
  std::optional<int> rank;
  SolveFlags solve;
};

/// `verify` of a block plan or of bounds on γ₂.
struct VerifyBlocksCommand {
  std::string result;
  std::string matrix;
  /// The relative gap within which bounds on γ₂ are optimal.
  double tolerance = Gamma2Options{}.tolerance;
};

Exit run(const DecomposeCommand& command, const CommonFlags& common);
Exit run(const AggregateCommand& command, const CommonFlags& common);
Exit run(const Gamma2Command& command, const CommonFlags& common);
Exit run(const VerifyBlocksCommand& command, const CommonFlags& common);

/// Decomposes a long-context mask and draws it as blocks.png. Without --json it prints its figures.
Report demo_blocks(const std::string& folder, const CommonFlags& common);

}  // namespace maskopt::cli
