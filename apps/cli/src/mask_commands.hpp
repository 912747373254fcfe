// The commands for regular hypergraphs, and for the statistics of any mask.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "commands.hpp"
#include "maskopt/solvers/hypergraph.hpp"

namespace maskopt::cli {

struct RegularFlags {
  std::optional<std::int64_t> rows;
  std::optional<std::int64_t> cols;
  std::optional<std::int64_t> heads;
  std::uint64_t seed = 0;
  std::int64_t width = 0;

  /// Checked.
  [[nodiscard]] RegularOptions options() const;
};

struct PartitionFlags {
  std::int64_t points = 0;
  std::int64_t width = 0;
  std::optional<std::int64_t> copies;
  /// A list such as "4,6x100", or a file's name.
  std::string sizes;

  /// Checked.
  [[nodiscard]] PartitionOptions options(const io::ReadOptions& read) const;
};

struct RegularCommand {
  RegularFlags problem;
  SolveFlags solve;
};

struct PartitionCommand {
  PartitionFlags problem;
  SolveFlags solve;
};

struct StatsCommand {
  std::string mask;
  /// Those of one item, where the file does not tell.
  std::optional<std::int64_t> rows;
  std::optional<std::int64_t> cols;
  ScoreFlags scores;
  bool causal = false;
  SolveFlags solve;
};

struct VerifyRegularCommand {
  std::string result;
  RegularFlags problem;
};

struct VerifyPartitionCommand {
  std::string result;
  PartitionFlags problem;
};

Exit run(const RegularCommand& command, const CommonFlags& common);
Exit run(const PartitionCommand& command, const CommonFlags& common);
Exit run(const StatsCommand& command, const CommonFlags& common);
Exit run(const VerifyRegularCommand& command, const CommonFlags& common);
Exit run(const VerifyPartitionCommand& command, const CommonFlags& common);

}  // namespace maskopt::cli
