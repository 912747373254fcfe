#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <vector>

#include "maskopt/linalg/source.hpp"
#include "maskopt/solvers/balance.hpp"
#include "monitor.hpp"

namespace maskopt::balancing {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// A block of longer rows may take a second, so passes poll at each of them.
constexpr Index kLongRow = 1 << 14;
/// Handling a row costs about as much as reading this many scores.
constexpr Offset kWorkPerRow = 256;

/// One width for each row and one pair of bounds for each key.
template <class Number>
struct Degrees {
  std::vector<Number> width;
  std::vector<Number> min_load;
  std::vector<Number> max_load;
};

/// Blocks for a pass that keeps some sums for each key. Even with very many keys there are a few,
/// if each reads several scores for each sum.
linalg::Blocks cut_rows(const linalg::Source& source);

/// What a pass has found in each row.
struct Survey {
  /// The number of allowed pairs.
  std::vector<Index> allowed;
  /// No score is larger. Empty when a pass is too dear to make for this alone.
  std::vector<double> largest;
};

/// Throws std::invalid_argument for a score that is NaN or +inf.
Survey survey_rows(const linalg::Source& source, const linalg::Team& team);

/// The same for a source made from `given`, less any `forced` pairs, with no pass if that is dear.
Survey survey_if_cheap(const linalg::Source& source, const Scores& given, const Pattern& forced,
                       const linalg::Team& team);

struct Estimate;

/// The plain b-matching to which every option is reduced.
struct Problem : Survey {
  Problem(std::shared_ptr<const linalg::Source> scores, Survey survey, Degrees<std::int64_t> wanted,
          const linalg::Team& threads, Log& record);

  [[nodiscard]] Index rows() const { return source->rows(); }
  [[nodiscard]] Index keys() const { return source->cols(); }

  std::shared_ptr<const linalg::Source> source;
  const linalg::Team& team;
  Log& log;
  Degrees<std::int64_t> degrees;
  std::int64_t total_width = 0;
  /// The rows that are queries come first. Any others only take up slack, and their scores of zero
  /// say nothing about the scale.
  Index queries = 0;
  /// Whether the keys are copies, one for each class of queries.
  bool nested = false;
  /// What the source was made from, if it changes nothing and the problem may be recast.
  const Scores* unedited = nullptr;
  std::vector<double> warm_start;
  /// If the trace is to hold bounds: the score of the forced pairs, which they include.
  std::optional<double> traced_score;
  /// If set, moves whole groups of keys that are too loosely tied for Newton's method to move.
  std::function<void(Estimate&)> align;
};

BalanceResult infeasible(Infeasibility proof);

/// Rows of the problem's widths, whose keys are still to be written.
Pattern blank_mask(const Problem& problem);

/// Sets the result's least and largest load, from the keys that follow the `exempt` ones.
void note_loads(std::span<const Index> loads, std::int64_t exempt, BalanceResult& result);

inline std::int64_t sum(const std::vector<std::int64_t>& counts) {
  return std::reduce(counts.begin(), counts.end());
}

/// A proof of infeasibility that counting alone finds: one row, or the totals.
std::optional<Infeasibility> count_against_degrees(const Problem& problem);

/// The sum of the exact scores at some positions of row `i`, which `source` is visiting.
double exact_sum(const linalg::Source& source, Index i, const linalg::Row& row,
                 std::span<const Index> positions);

/// For scores whose sums float64 cannot hold.
[[noreturn]] void throw_overflow();

/// One row of the trace. What is not given stays empty.
struct Iteration {
  static constexpr double kEmpty = std::numeric_limits<double>::quiet_NaN();
  static std::vector<std::string> columns();
  void write(Log& log, const char* stage, double fraction) const;

  double band_width = kEmpty;
  double edges = kEmpty;
  double imbalance = kEmpty;
  double cg_steps = kEmpty;
  double price_change = kEmpty;
  double gap = kEmpty;
  double bound = kEmpty;
};

}  // namespace maskopt::balancing
