// From the files that flags name to the scores of each item of a batch.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "maskopt/io/read.hpp"
#include "maskopt/linalg/scores.hpp"

namespace maskopt::cli {

/// File names. Those not given are empty.
struct ScoreFlags {
  std::string matrix;
  std::string edges;
  std::string queries;
  std::string keys;
  std::string allowed;
};

struct ScoreBatch {
  /// The leading axes. Empty for a single matrix.
  io::Shape axes;
  Index rows = 0;
  Index cols = 0;
  std::vector<Scores> items;
  /// The files that the numbers came from, for messages.
  std::string source;
  /// Goes after a proof of infeasibility, if the files suggest a cause.
  std::string hint;
  /// What the items borrow.
  std::vector<std::shared_ptr<const void>> storage;

  [[nodiscard]] std::int64_t size() const { return io::element_count(axes); }
  /// The source, and in a batch the item.
  [[nodiscard]] std::string name_of(std::int64_t item) const;
  /// The leading axes followed by `last`.
  [[nodiscard]] io::Shape shape(const io::Shape& last) const;
};

ScoreBatch read_scores(const ScoreFlags& flags, io::ReadOptions options);

/// Forbids the pairs outside the mask in that file, if one is named.
void restrict_batch(ScoreBatch& batch, const std::string& path, const io::ReadOptions& options);

/// As io::as_doubles, naming the file if memory is short.
io::Shared<double> widen(const std::string& path, const io::Elements& elements);

/// A dense matrix of `rows` × `cols`, the one at position `item` of an array of floats or doubles.
MatrixView matrix_at(const io::Elements& reals, std::int64_t item, std::int64_t rows,
                     std::int64_t cols);

}  // namespace maskopt::cli
