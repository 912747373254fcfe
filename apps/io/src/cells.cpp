#include "cells.hpp"

#include <fast_float/fast_float.h>

#include "support.hpp"

namespace maskopt::io {
namespace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (std::size_t before = std::string_view::npos; text.size() != before;) {
    before = text.size();
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
    // 0x1A ends files from some DOS programs.
    text = text.substr(0, text.find_last_not_of(" \t\r\x1A") + 1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

std::size_t find_outside_quotes(std::string_view line, char delimiter) {
  bool quoted = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '"') quoted = !quoted;
    if (!quoted && (line[at] == delimiter || (delimiter == kBlanks && line[at] == '\t'))) return at;
  }
  return std::string_view::npos;
}

}  // namespace

std::string_view take_line(std::string_view& text) {
  const std::size_t end = text.find('\n');
  std::string_view line = text.substr(0, end);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

bool is_spreadsheet_error(std::string_view text) {
  const auto errors = {"#N/A", "#DIV/0", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
  return std::any_of(errors.begin(), errors.end(), [&](auto e) { return text.starts_with(e); });
}

bool has_open_quote(std::string_view text) {
  return std::count(text.begin(), text.end(), '"') % 2 != 0;
}

bool is_ignored(std::string_view line) {
  line = trim(line);
  return line.empty() || line[0] == '%' || (line[0] == '#' && !is_spreadsheet_error(line));
}

char find_delimiter(std::string_view line) {
  for (const char delimiter : {';', '|', '\t', ','}) {
    const std::size_t at = find_outside_quotes(trim(line), delimiter);
    const bool pads_comma = delimiter == '\t' && line.contains(",\t");
    if (at != std::string_view::npos && !pads_comma) return delimiter;
  }
  return kBlanks;
}

Cells split_cells(std::string_view line, char delimiter) {
  Cells cells;
  for (std::size_t end = 0; end != std::string_view::npos; line.remove_prefix(end + 1)) {
    if (delimiter == kBlanks) line = trim(line);
    end = find_outside_quotes(line, delimiter);
    const std::string_view cell = trim(line.substr(0, end));
    const bool quoted = cell.size() > 1 && cell.front() == '"' && cell.back() == '"';
    cells.push_back(quoted ? trim(cell.substr(1, cell.size() - 2)) : cell);
  }
  return cells;
}

std::size_t filled(const Cells& cells) {
  const auto last = std::find_if(cells.rbegin(), cells.rend(), [](auto c) { return !c.empty(); });
  return cells.rend() - last;
}

std::optional<double> parse_number(std::string_view cell) {
  constexpr std::string_view kMinusSign = "\xE2\x88\x92";
  std::string text = lower_case(cell);
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  if (text.starts_with(kMinusSign)) text.erase(0, kMinusSign.size() - 1).front() = '-';
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  std::replace(text.begin(), text.end(), ',', '.');
  std::replace(text.begin(), text.end(), 'd', 'e');
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = fast_float::from_chars(text.data(), end, value);
  if (error == std::errc::invalid_argument || stop != end) return std::nullopt;
  return value;
}

bool is_formatted_number(std::string_view cell) {
  std::string bare(cell);
  // The last bytes are those of the euro and pound signs and of a no-break space.
  constexpr std::string_view kOrnaments = "$%(),' \xE2\x82\xAC\xC2\xA3\xA0";
  std::erase_if(bare, [&](char c) { return kOrnaments.contains(c); });
  return bare.size() < cell.size() && is_number(bare) && !is_number(cell);
}

bool is_missing(std::string_view cell) {
  return is_one_of(lower_case(cell), {"", "na", "n/a", "#n/a", "<na>", "null", "none"});
}

bool looks_grouped(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const std::size_t comma = cell.find(',');
  return comma >= 1 && comma <= 3 && cell[0] != '0' && cell.size() == comma + 4 &&
         cell.find_first_not_of("0123456789,") == std::string_view::npos;
}

}  // namespace maskopt::io
