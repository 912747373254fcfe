// The inputs that `transport` and `verify` both take.
#pragma once

#include <string>
#include <vector>

#include "maskopt/solvers/transport.hpp"
#include "score_batch.hpp"

namespace maskopt::cli {

struct TransportFlags {
  ScoreFlags costs;
  /// Each is two files' names, or empty.
  std::vector<std::string> points;
  std::vector<std::string> grids;
  std::string source;
  std::string target;
  bool normalize = false;
  std::string metric;
  double entropy = 0;
  double quadratic = 0;
  double density = 1;
  double tolerance = TransportOptions{}.tolerance;

  [[nodiscard]] std::vector<std::string> files() const;
};

struct TransportProblem {
  /// Points are held as the factors of its items.
  ScoreBatch batch;
  std::vector<Costs> costs;
  io::Shared<double> source;
  io::Shared<double> target;
  /// The masses and the regulariser.
  TransportOptions options;
};

TransportProblem read_problem(const TransportFlags& flags, const io::ReadOptions& options);

}  // namespace maskopt::cli
