// The scores as `verify` sees them: plain float64 loops that share nothing with the solvers.
#pragma once

#include <span>
#include <vector>

#include "maskopt/linalg/scores.hpp"

namespace maskopt::cli {

struct Candidate {
  Index key = 0;
  double score = 0;
};

/// The keys of factored scores as float64, in panels of a few keys interleaved by coordinate.
/// Empty for scores that are stored, or that are wanted only on a list of pairs.
std::vector<double> pack_keys(const Scores& scores);

/// Lists the pairs of a row that are stored and allowed. One thread's workspace.
class CandidateReader {
 public:
  /// Factored scores are computed for this many rows at once, so ask for such runs in order.
  static constexpr Index kBlockRows = 16;

  CandidateReader(const Scores& scores, std::span<const double> packed_keys);

  /// Valid until the next call. Scores may be anything, NaN and infinities included.
  std::span<const Candidate> row(Index i);

  /// A size that the rounding error of a score is proportional to.
  [[nodiscard]] double magnitude(Index i, const Candidate& pair) const;

 private:
  template <class ScoreOf>
  void add_allowed(Index i, const ScoreOf& score_of);
  void add(Index i, const MatrixView& dense);
  void add(Index i, const Scores::Sparse& sparse);
  void add(Index i, const Scores::Factors& factors);
  void multiply_block(Index first_row, const MatrixView& queries);

  const Scores& scores_;
  std::span<const double> packed_keys_;
  std::vector<Candidate> found_;
  std::size_t count_ = 0;
  std::vector<double> block_;
  Index block_start_ = -1;
};

}  // namespace maskopt::cli
