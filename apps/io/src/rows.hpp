// The body of a text file: lines of numbers, parsed in parallel straight into one array.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "cells.hpp"
#include "maskopt/io/read.hpp"
#include "support.hpp"

namespace maskopt::io {

/// NaNs that no number parses to: for a cell with nothing in it, and for one such as NA.
constexpr std::uint64_t kBlankBits = 0x7FF8'0000'0000'0002;
constexpr std::uint64_t kMissingBits = kBlankBits | 1;
inline bool is_blank_cell(double value) {
  return std::bit_cast<std::uint64_t>(value) == kBlankBits;
}
/// Blank or missing.
inline bool is_empty_cell(double value) {
  return (std::bit_cast<std::uint64_t>(value) | 1) == kMissingBits;
}

struct Layout {
  /// What the first cell of a line is: a number like the rest, or a label that is dropped.
  enum class Label { none, words, anything };

  char delimiter = kBlanks;
  Label label = Label::none;
  /// Not counting the label.
  std::size_t columns = 0;
  /// A line may end after this many columns, and the others are then empty.
  std::size_t required = 0;
  /// The number in the file, from 1, of the body's first line.
  std::int64_t first_line = 1;

  [[nodiscard]] std::size_t labels() const { return label == Label::none ? 0 : 1; }
};

struct Rows {
  Buffer<double> values{0};  ///< By rows. It may be longer than count × columns.
  std::size_t count = 0;
  std::size_t columns = 0;
  bool has_empty_cells = false;
  std::int64_t first_line = 1;
  std::vector<std::int64_t> skipped_lines;  ///< Ascending.

  [[nodiscard]] std::span<double> row(std::size_t i) const {
    return values.subspan(i * columns, columns);
  }
  /// Where row i is in the file. It takes linear time, so it is for messages.
  [[nodiscard]] std::int64_t line(std::size_t i) const;
  /// Removes the rows for which unwanted(i, line) holds. It is asked about each in turn.
  template <class Unwanted>
  void remove_rows(const Unwanted& unwanted) {
    const std::vector<std::int64_t> earlier = std::exchange(skipped_lines, {});
    auto next = earlier.begin();
    std::size_t kept = 0;
    std::int64_t line = first_line;
    for (std::size_t i = 0; i < count; ++i, ++line) {
      for (; next != earlier.end() && *next == line; ++next) skipped_lines.push_back(line++);
      if (unwanted(i, line)) {
        skipped_lines.push_back(line);
      } else {
        std::memmove(row(kept++).data(), row(i).data(), row(i).size_bytes());
      }
    }
    count = kept;
  }
  void keep_columns(std::size_t first, std::size_t kept);
};

Rows parse_rows(std::string_view body, const Layout& layout, const ReadOptions& options);

}  // namespace maskopt::io
