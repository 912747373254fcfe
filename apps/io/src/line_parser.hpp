// From the lines of a table's body to rows of numbers.
#pragma once

#include "rows.hpp"

namespace maskopt::io {

class LineParser {
 public:
  /// Finds the body's decimal mark, and refuses one that is in doubt.
  LineParser(const Layout& layout, std::string_view body, const std::stop_token& stop);

  /// The fast path. Takes lines from `text` into the rows of `values` for as long as they are
  /// full, regular and end in a line feed, and returns their number.
  std::size_t take_plain_lines(std::string_view& text, std::span<double> values,
                               bool& has_empty_cells) const;

  /// Blank lines and comments. Where rows have labels, also one with neither a label nor a number.
  [[nodiscard]] bool skips(std::string_view text, std::int64_t line) const;

  /// Parses any line, or says what is wrong with it. Returns whether it has an empty cell.
  [[nodiscard]] bool parse(std::string_view text, std::int64_t line, std::span<double> row) const;

 private:
  // Each of these is given text that ends in a line feed. It returns where it stopped, or null if
  // it met something irregular.
  const char* take_row(const char* at, const char* end, double* row, bool& has_empty_cells) const;
  const char* skip_label(const char* at, const char* end) const;
  static const char* take_word(const char* at, double& value);

  [[nodiscard]] double number(std::string_view cell, std::int64_t line, std::size_t at) const;

  Layout layout_;
  char mark_;
};

}  // namespace maskopt::io
