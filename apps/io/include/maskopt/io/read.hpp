// Reading .npy, .npz, Matrix Market and delimited text. The extension names the format.
//
// Every function throws std::invalid_argument, which names the file, for one that is missing,
// damaged, ambiguous or too large. "file.npz:key" names one member of an archive.
#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "maskopt/io/array.hpp"

namespace maskopt::io {

struct ReadOptions {
  /// Whether a table's first line of numbers names the columns. Unset, a doubtful one is refused.
  std::optional<bool> header;
  /// Likewise, whether a first column of numbers names the rows.
  std::optional<bool> row_labels;
  /// An empty cell is otherwise an error.
  bool empty_is_nan = false;
  /// 0 means OpenMP's default.
  int threads = 0;
  std::stop_token stop;
};

/// Dense or sparse as the file is. A native float32 or float64 .npy is mapped, not copied.
Matrix read_matrix(const std::string& path, const ReadOptions& options = {});

/// As read_matrix, but a sparse file is refused.
Array read_array(const std::string& path, const ReadOptions& options = {});

/// A sparse file, or a table of row, column and value whose largest indices give the shape.
SparseMatrix read_edges(const std::string& path, const ReadOptions& options = {});

/// Bytes of 0 and 1, or sorted rows without repeats or values. A text file is either a table of
/// `cols` columns or an edge list, whose rows number a multiple of `rows`.
Matrix read_mask(const std::string& path, Index rows, Index cols, const ReadOptions& options = {});

/// One mask of any shape. An edge list's largest indices give its shape.
Pattern read_pattern(const std::string& path, const ReadOptions& options = {});

/// A list of numbers, or several in turn. The length `expected` of one settles what is in doubt.
Array read_list(const std::string& path, std::int64_t expected, const ReadOptions& options = {});

/// As read_list, for whole numbers from 0 up.
std::vector<std::int64_t> read_counts(const std::string& path, std::int64_t expected,
                                      const ReadOptions& options = {});

/// A member of a result file, or nothing if it has none. A newer format is refused.
std::optional<Array> read_result_member(const std::string& path, const std::string& member,
                                        const ReadOptions& options = {});

/// The contents of a .npy file, which the array may go on borrowing.
Array parse_npy(const Shared<char>& bytes);

/// "file.npz" for "file.npz:key", and any other path as it is.
std::string file_of(const std::string& path);

/// The pairs that a mask from read_mask holds, with a batch stacked by rows.
Pattern to_pattern(const Matrix& mask);

}  // namespace maskopt::io
