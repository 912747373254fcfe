// The way from a command's flags to a solver's limits, and from its result to files and a report.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "maskopt/io/picture.hpp"
#include "progress_bar.hpp"

namespace maskopt::cli {

template <class Options>
Options with_limits(Options options, const SolveFlags& flags, const CommonFlags& common) {
  options.threads = common.read.threads;
  options.time_limit = flags.time_limit;
  options.stop = common.read.stop;
  options.progress = progress_bar();
  return options;
}

/// What a command has to show. Without a solution, the figures are printed as null.
struct Findings {
  Status status;
  Report figures;
  double seconds;
  const Trace& trace;
  std::function<void(const io::StagedFile&)> write;
  std::function<io::Picture()> plot;
  std::optional<std::int64_t> iterations;
  /// These two count only if the status is infeasible.
  Report proof;
  std::string why_infeasible;
};

/// Writes the files that were asked for, and prints the report.
Exit conclude(const Findings& found, const SolveFlags& flags, const CommonFlags& common);

}  // namespace maskopt::cli
