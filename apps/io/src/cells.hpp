// One line of delimited text: its cells, and the numbers in them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace maskopt::io {

/// As a delimiter, any run of spaces and tabs.
constexpr char kBlanks = ' ';

using Cells = std::vector<std::string_view>;

/// Removes the first line from `text` and returns it without its ending.
std::string_view take_line(std::string_view& text);

/// Whether the text starts with a value such as #DIV/0!, which is neither a comment nor a name.
bool is_spreadsheet_error(std::string_view text);

bool has_open_quote(std::string_view text);

/// A blank line, or a comment that starts with # or %.
bool is_ignored(std::string_view line);

/// The first of semicolon, bar, tab and comma that the line has outside quotes, or else kBlanks.
char find_delimiter(std::string_view line);

/// The cells without their quotes and surrounding blanks.
Cells split_cells(std::string_view line, char delimiter);

/// The number of cells up to the last that is not empty.
std::size_t filled(const Cells& cells);

/// Takes a decimal point or a decimal comma, a plus sign, Fortran's 1D5, inf, nan, true and false.
std::optional<double> parse_number(std::string_view cell);

inline bool is_number(std::string_view cell) { return parse_number(cell).has_value(); }

/// A number as a spreadsheet formats it, such as 12%, $1,200.50 or (3.5).
bool is_formatted_number(std::string_view cell);

/// Empty, or a word such as NA that stands for an empty cell.
bool is_missing(std::string_view cell);

/// Whether the comma in a number could as well separate thousands, as in 12,345.
bool looks_grouped(std::string_view cell);

}  // namespace maskopt::io
