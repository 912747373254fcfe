// The flags that all solving commands share, and the files and reports that they lead to.
#pragma once

#include <cstdint>
#include <limits>
#include <list>
#include <mutex>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "maskopt/io/read.hpp"
#include "maskopt/io/staged_file.hpp"

namespace maskopt::cli {

struct CommonFlags {
  bool json = false;
  /// Its threads and stop token serve the whole command.
  io::ReadOptions read;
};

struct SolveFlags {
  std::string output;
  std::string trace;
  std::string plot;
  double time_limit = std::numeric_limits<double>::infinity();
};

/// Refuses, before any work, an output that cannot be written or that would replace an input or
/// another output. Empty names are flags that were not given.
void check_outputs(const SolveFlags& flags, std::vector<std::string> inputs);

/// Files that take their places together, after every one of them is complete.
class OutputSet {
 public:
  explicit OutputSet(const CommonFlags& common);
  const io::StagedFile& add(const std::string& path) { return files_.emplace_back(path, options_); }
  void commit();

 private:
  io::WriteOptions options_;
  std::unique_lock<std::recursive_mutex> exit_deferred_;
  std::list<io::StagedFile> files_;
};

using Report = nlohmann::ordered_json;

/// Prints the object, or else its numbers and words as one "name value" a line.
void print_report(const Report& report, bool json);

/// Prints a line on standard error. Control characters, which a file may hold, become blanks.
void print_complaint(std::string message);

}  // namespace maskopt::cli
