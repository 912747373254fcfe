// What the fuzzers share. A reader may refuse its input, but all that it returns must be sound.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "maskopt/io/read.hpp"

namespace maskopt::fuzz {

/// Makes these bytes the contents of every file.
void set_file(std::string_view bytes);

inline void require(bool holds) {
  if (!holds) std::abort();
}

inline void inspect(const PatternView& pattern) {
  require(std::ssize(pattern.row_start) == Offset{pattern.rows} + 1 && pattern.row_start[0] == 0);
  require(std::ranges::is_sorted(pattern.row_start));
  require(pattern.row_start.back() == std::ssize(pattern.columns));
  for (const Index column : pattern.columns) require(column >= 0 && column < pattern.cols);
}

inline void inspect(const io::Array& array) {
  require(io::element_count(array.shape) == std::ssize(io::as_doubles(array.elements)));
}

inline void inspect(const io::SparseMatrix& matrix) {
  inspect(matrix.pattern());
  require(matrix.columns.size() == io::as_doubles(matrix.values).size());
}

inline void inspect(const io::Matrix& matrix) {
  std::visit([](const auto& either) { inspect(either); }, matrix);
}

/// Any exception but a refusal ends the fuzzer.
template <class Read>
void attempt(const Read& read) {
  try {
    io::reading("input", read);
  } catch (const std::invalid_argument&) {
    return;
  }
}

}  // namespace maskopt::fuzz
