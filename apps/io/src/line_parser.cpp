#include "line_parser.hpp"

#include <fast_float/fast_float.h>

namespace maskopt::io {
namespace {

constexpr double kBlankCell = std::bit_cast<double>(kBlankBits);
constexpr double kMissingCell = std::bit_cast<double>(kMissingBits);

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// The separator of decimals, which is one for the whole file: the first point or comma that a
/// number has. A comma that might separate thousands is believed only if another number settles it.
char find_decimal_mark(std::string_view body, const Layout& layout, const std::stop_token& stop) {
  // Between commas, only quotes can hold a decimal comma.
  const char sign = layout.delimiter == ',' ? '"' : ',';
  if (!body.contains(sign)) return '.';
  std::string doubt;
  for (std::int64_t line = layout.first_line; !body.empty(); ++line) {
    check_stop(stop);
    const std::string_view text = take_line(body);
    const std::size_t data = layout.labels() == 0 ? 0 : text.find(layout.delimiter);
    if (data != std::string_view::npos && text.find(sign, data) == std::string_view::npos &&
        text.find('.', data) == std::string_view::npos)
      continue;
    if (is_ignored(text)) continue;
    const Cells cells = split_cells(text, layout.delimiter);
    for (std::size_t at = layout.labels(); at < cells.size(); ++at) {
      const std::size_t mark = cells[at].find_first_of(".,");
      if (mark == std::string_view::npos || !is_number(cells[at])) continue;
      if (layout.delimiter == ';' || !looks_grouped(cells[at])) return cells[at][mark];
      if (doubt.empty()) doubt = fmt::format("line {}: '{}'", line, cells[at]);
    }
  }
  if (doubt.empty()) return '.';
  refuse(
      "{} is ambiguous: its comma may mark decimals or thousands; save with decimal points and "
      "no thousands separator",
      doubt);
}

/// Indices are most of a sparse file, and need none of the work that a fraction does.
const char* take_whole(const char* at, char mark, double& value) {
  constexpr std::ptrdiff_t kExactDigits = 15;
  const char* const first = at;
  std::uint64_t whole = 0;
  for (; is_digit(*at); ++at) whole = 10 * whole + (*at - '0');
  if (at == first || at - first > kExactDigits || *at == mark || is_letter(*at)) return nullptr;
  value = static_cast<double>(static_cast<std::int64_t>(whole));
  return at;
}

}  // namespace

LineParser::LineParser(const Layout& layout, std::string_view body, const std::stop_token& stop)
    : layout_(layout), mark_(find_decimal_mark(body, layout, stop)) {}

std::size_t LineParser::take_plain_lines(std::string_view& text, std::span<double> values,
                                         bool& has_empty_cells) const {
  if (mark_ == layout_.delimiter) return 0;
  const char* at = text.data();
  const char* const end = at + (text.rfind('\n') + 1);
  std::size_t count = 0;
  for (; at != end; ++count) {
    const char* next = take_row(at, end, values.data() + count * layout_.columns, has_empty_cells);
    if (next == nullptr) break;
    at = next;
  }
  text.remove_prefix(at - text.data());
  return count;
}

inline const char* LineParser::take_row(const char* at, const char* end, double* row,
                                        bool& has_empty_cells) const {
  if (layout_.labels() > 0) at = skip_label(at, end);
  if (at == nullptr) return nullptr;
  const char delimiter = layout_.delimiter;
  const fast_float::parse_options options(fast_float::chars_format::general, mark_);
  const auto skip_blanks = [&] {
    while (*at == ' ' || (*at == '\t' && delimiter != '\t')) ++at;
  };
  // Whether such a line is blank or a row of empty cells is for the slow path to say.
  const bool empty_is_blank = delimiter == kBlanks || delimiter == '\t' || layout_.columns == 1;
  bool is_whole = true;
  for (std::size_t column = 0; column < layout_.columns; ++column) {
    skip_blanks();
    const bool quoted = *at == '"';
    if (quoted) ++at;
    // One fraction makes it likely that the rest of the row has them too.
    const char* stop = is_whole ? take_whole(at, mark_, row[column]) : nullptr;
    if (stop == nullptr) {
      is_whole = false;
      if (*at == '+' && is_digit(at[1])) ++at;
      const auto parsed = fast_float::from_chars_advanced(at, end, row[column], options);
      stop = parsed.ec == std::errc() ? parsed.ptr : take_word(at, row[column]);
      if (stop == nullptr) return nullptr;
      if (parsed.ec != std::errc() && is_empty_cell(row[column])) {
        if (stop == at && empty_is_blank && (column == 0 || delimiter == kBlanks)) return nullptr;
        has_empty_cells = true;
      }
    }
    if (quoted && *stop++ != '"') return nullptr;
    at = stop;
    if (*at != delimiter) skip_blanks();
    if (*at == delimiter) {
      ++at;
    } else if (column + 1 < layout_.columns && (delimiter != kBlanks || at == stop)) {
      return nullptr;
    }
  }
  skip_blanks();
  if (*at == '\r') ++at;
  return *at == '\n' ? at + 1 : nullptr;
}

const char* LineParser::skip_label(const char* at, const char* end) const {
  std::string_view rest(at, end);
  const std::string_view line = take_line(rest);
  const std::string_view label = line.substr(0, line.find(layout_.delimiter));
  if (label.size() == line.size() || is_ignored(label) || has_open_quote(label)) return nullptr;
  if (layout_.delimiter == kBlanks && label.contains('\t')) return nullptr;
  if (layout_.label == Layout::Label::words && is_number(split_cells(label, '\n')[0]))
    return nullptr;
  return at + label.size() + 1;
}

const char* LineParser::take_word(const char* at, double& value) {
  const char* stop = at;
  while (is_letter(*stop)) ++stop;
  const std::string_view word(at, stop);
  if (is_one_of(word, {"", "NA"})) {
    value = word.empty() ? kBlankCell : kMissingCell;
  } else if (is_one_of(word, {"False", "FALSE", "True", "TRUE"})) {
    value = word[0] == 'T' ? 1 : 0;
  } else {
    return nullptr;
  }
  return stop;
}

bool LineParser::skips(std::string_view text, std::int64_t line) const {
  if (layout_.labels() == 0) return is_ignored(text);
  if (!is_ignored(text)) return text.find_first_not_of(layout_.delimiter) == std::string_view::npos;
  // Tokens such as ##ing and % are common labels.
  const Cells cells = split_cells(text, layout_.delimiter);
  if (cells.size() == layout_.columns + 1 &&
      std::any_of(cells.begin() + 1, cells.end(), is_number) &&
      std::all_of(cells.begin() + 1, cells.end(),
                  [](auto c) { return is_missing(c) || is_number(c); })) {
    refuse(
        "line {} is ambiguous: it may be a comment or a row labelled '{}'; delete the line or put "
        "the label in quotes",
        line, excerpt(cells[0]));
  }
  return true;
}

bool LineParser::parse(std::string_view text, std::int64_t line, std::span<double> row) const {
  if (has_open_quote(text)) refuse("line {}: a quote is not closed before the line ends", line);
  const Cells cells = split_cells(text, layout_.delimiter);
  const std::size_t labels = layout_.labels();
  if (layout_.label == Layout::Label::words && is_number(cells[0])) {
    refuse("line {} starts with a number, but line {} starts with text", line, layout_.first_line);
  }
  const std::size_t used = std::max(filled(cells), labels);
  if (used > labels + row.size() || (used > 0 && cells.size() < labels + layout_.required)) {
    refuse("line {}: expected {} cells, found {}", line, labels + layout_.required, used);
  }
  std::fill(row.begin(), row.end(), kBlankCell);
  for (std::size_t at = labels; at < used; ++at) {
    if (cells[at].empty()) continue;
    row[at - labels] = is_missing(cells[at]) ? kMissingCell : number(cells[at], line, at);
  }
  return std::any_of(row.begin(), row.end(), is_empty_cell);
}

double LineParser::number(std::string_view cell, std::int64_t line, std::size_t at) const {
  const std::optional<double> value = parse_number(cell);
  if (value && !cell.contains(mark_ == '.' ? ',' : '.')) return *value;
  const char* remedy = is_formatted_number(cell) ? "; save the cells in a plain number format" : "";
  if (value || (cell.contains(',') && cell.contains('.'))) {
    remedy = "; use one decimal mark throughout and no thousands separator";
  }
  refuse("line {}, cell {}: '{}' is not a number{}", line, at + 1, excerpt(cell), remedy);
}

}  // namespace maskopt::io
