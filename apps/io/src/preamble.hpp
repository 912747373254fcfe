// What comes before the numbers of a table, and what it tells of their layout.
#pragma once

#include <optional>

#include "rows.hpp"

namespace maskopt::io {

/// Views of the table's text.
struct Preamble {
  char delimiter = kBlanks;
  Cells header;  ///< Empty if there is none.
  Cells first_row;
  std::string_view body;
  std::int64_t first_line = 1;

  /// R's write.table names every column but that of the row labels.
  [[nodiscard]] bool lacks_corner() const {
    return !header.empty() && header.size() + 1 == filled(first_row);
  }
};

/// Skips titles and finds the header. Unless it is given, the delimiter is that of the numbers.
Preamble find_preamble(std::string_view text, const ReadOptions& options,
                       std::optional<char> delimiter = {});

Layout find_layout(const Preamble& preamble, const ReadOptions& options);

/// The lines of the body if they may be one column with decimal commas, and 0 if they cannot.
std::int64_t count_comma_decimals(const Preamble& preamble);

/// Whether what precedes each line's comma is 0, 1, 2, ... or 1, 2, 3, ...
bool counts_before_commas(const Preamble& preamble);

}  // namespace maskopt::io
