#include "rows.hpp"

#include <fast_float/fast_float.h>

#include <cstring>
#include <exception>

#include "bytes.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt::io {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

/// Whole lines that one thread parses, and what it finds.
struct Chunk {
  std::string_view text;
  std::size_t first_row = 0;  ///< Before any line is skipped.
  std::size_t lines = 0;
  std::vector<std::int64_t> skipped_lines;
  bool has_empty_cells = false;
  std::exception_ptr error;
};

/// The separator of decimals, which is one for the whole file: the first point or comma that a
/// number has. A comma that might separate thousands is believed only if another number settles it.
char find_decimal_mark(std::string_view body, const Layout& layout) {
  if (body.find(layout.delimiter == ',' ? '"' : ',') == kNone) return '.';
  std::string doubt;
  for (std::int64_t line = layout.first_line; !body.empty(); ++line) {
    const std::string_view text = take_line(body);
    if (is_ignored(text)) continue;
    const Cells cells = split_cells(text, layout.delimiter);
    for (std::size_t at = layout.label == Layout::Label::none ? 0 : 1; at < cells.size(); ++at) {
      const std::size_t mark = cells[at].find_first_of(".,");
      if (mark == kNone || !parse_number(cells[at])) continue;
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

class LineParser {
 public:
  LineParser(const Layout& layout, char decimal_mark) : layout_(layout), mark_(decimal_mark) {}

  /// Takes a line of bare numbers from `text`. For any other it returns false and takes nothing.
  bool take_plain(std::string_view& text, std::span<double> row) const {
    if (mark_ == layout_.delimiter) return false;
    const char* at = text.data();
    const char* const end = at + text.size();
    if (layout_.label != Layout::Label::none && !skip_label(text, at)) return false;
    const fast_float::parse_options options(fast_float::chars_format::general, mark_);
    for (double& value : row) {
      while (at != end && *at == ' ') ++at;
      const auto [stop, error] = fast_float::from_chars_advanced(at, end, value, options);
      if (error != std::errc() || stop == end) return false;
      at = stop;
      if (*at == layout_.delimiter) {
        ++at;
      } else if (&value != &row.back()) {
        return false;
      }
    }
    if (at != end && *at == '\r') ++at;
    if (at == end || *at != '\n') return false;
    text.remove_prefix(at + 1 - text.data());
    return true;
  }

  /// Where rows have labels, one with neither a label nor a number cannot be data.
  [[nodiscard]] bool skips(std::string_view line) const {
    return is_ignored(line) || (layout_.label != Layout::Label::none &&
                                line.find_first_not_of(layout_.delimiter) == kNone);
  }

  /// Parses any line, or says what is wrong with it. Returns whether it has an empty cell.
  [[nodiscard]] bool parse(std::string_view text, std::int64_t line, std::span<double> row) const {
    if (has_open_quote(text)) refuse("line {}: a quote is not closed before the line ends", line);
    const Cells cells = split_cells(text, layout_.delimiter);
    const std::size_t labels = layout_.label == Layout::Label::none ? 0 : 1;
    if (layout_.label == Layout::Label::words && parse_number(cells[0])) {
      refuse("line {} starts with a number, but line {} starts with text", line,
             layout_.first_line);
    }
    std::size_t filled = cells.size();
    while (filled > labels && cells[filled - 1].empty()) --filled;
    if (filled > labels + row.size() || (filled > 0 && cells.size() < labels + layout_.required)) {
      refuse("line {}: expected {} cells, found {}", line, labels + layout_.required, filled);
    }
    std::fill(row.begin(), row.end(), std::bit_cast<double>(kEmptyBits));
    for (std::size_t at = labels; at < filled; ++at) {
      if (!is_missing(cells[at])) row[at - labels] = number(cells[at], line, at);
    }
    return std::any_of(row.begin(), row.end(), is_empty_cell);
  }

 private:
  bool skip_label(std::string_view text, const char*& at) const {
    const std::string_view line = take_line(text);
    const std::size_t end = line.find(layout_.delimiter);
    if (end == kNone || end == 0 || is_ignored(line)) return false;
    const std::string_view label = line.substr(0, end);
    if (has_open_quote(label)) return false;
    if (layout_.label == Layout::Label::words && parse_number(label)) return false;
    at += end + 1;
    return true;
  }

  [[nodiscard]] double number(std::string_view cell, std::int64_t line, std::size_t at) const {
    const std::optional<double> value = parse_number(cell);
    if (value && cell.find(mark_ == '.' ? ',' : '.') == kNone) return *value;
    const bool separators = value || (cell.find(',') != kNone && cell.find('.') != kNone);
    refuse("line {}, cell {}: '{:.40}' is not a number{}", line, at + 1, cell,
           separators ? "; use one decimal mark throughout and no thousands separator" : "");
  }

  Layout layout_;
  char mark_;
};

std::vector<Chunk> split_chunks(std::string_view body) {
  std::vector<Chunk> chunks;
  while (!body.empty()) {
    const std::size_t size = std::min(body.find('\n', kPieceBytes), body.size() - 1) + 1;
    chunks.push_back({body.substr(0, size)});
    body.remove_prefix(size);
  }
  return chunks;
}

std::size_t count_lines(std::string_view text) {
  // A counter of one byte lets the compiler compare a full vector of bytes at once.
  constexpr std::size_t kRun = 240;
  std::size_t lines = text.ends_with('\n') ? 0 : 1;
  for (std::size_t at = 0; at < text.size(); at += kRun) {
    std::uint8_t in_run = 0;
    for (const char c : text.substr(at, kRun)) in_run += c == '\n' ? 1 : 0;
    lines += in_run;
  }
  return lines;
}

void parse_chunk(Chunk& chunk, const LineParser& parser, const Rows& rows) {
  std::string_view rest = chunk.text;
  for (std::size_t row = chunk.first_row; !rest.empty(); ++row) {
    if (parser.take_plain(rest, rows.row(row))) continue;
    const std::string_view text = take_line(rest);
    const std::int64_t line = rows.first_line + static_cast<std::int64_t>(row);
    if (parser.skips(text)) {
      chunk.skipped_lines.push_back(line);
    } else if (parser.parse(text, line, rows.row(row))) {
      chunk.has_empty_cells = true;
    }
  }
}

/// Runs `work` on each chunk, and then throws the error that comes first in the file.
template <class Work>
void for_each_chunk(std::vector<Chunk>& chunks, const ReadOptions& options, const Work& work) {
  const auto count = static_cast<int>(chunks.size());
  const auto task = [&](int at) {
    try {
      work(chunks[at]);
    } catch (...) {
      chunks[at].error = std::current_exception();
    }
  };
  linalg::Team::assemble(
      count > 1 ? options.threads : 1, [&] { check_stop(options.stop); },
      [&](const linalg::Team& team) { team.run(count, task); });
  for (const Chunk& chunk : chunks) {
    if (chunk.error) std::rethrow_exception(chunk.error);
  }
}

}  // namespace

std::int64_t Rows::line(std::size_t i) const {
  std::int64_t line = first_line + static_cast<std::int64_t>(i);
  for (const std::int64_t skipped : skipped_lines) line += skipped <= line ? 1 : 0;
  return line;
}

void Rows::keep_columns(std::size_t first, std::size_t kept) {
  if (kept == columns) return;
  for (std::size_t i = 0; i < count; ++i) {
    std::memmove(values.data() + i * kept, row(i).data() + first, kept * sizeof(double));
  }
  columns = kept;
}

Rows parse_rows(std::string_view body, const Layout& layout, const ReadOptions& options) {
  std::vector<Chunk> chunks = split_chunks(body);
  for_each_chunk(chunks, options, [](Chunk& chunk) { chunk.lines = count_lines(chunk.text); });
  Rows rows{.columns = layout.columns, .first_line = layout.first_line};
  for (Chunk& chunk : chunks) {
    chunk.first_row = rows.count;
    rows.count += chunk.lines;
  }
  rows.values = Buffer<double>(rows.count * rows.columns);
  const LineParser parser(layout, find_decimal_mark(body, layout));
  for_each_chunk(chunks, options, [&](Chunk& chunk) { parse_chunk(chunk, parser, rows); });
  std::vector<std::int64_t> skipped;
  for (const Chunk& chunk : chunks) {
    skipped.insert(skipped.end(), chunk.skipped_lines.begin(), chunk.skipped_lines.end());
    rows.has_empty_cells = rows.has_empty_cells || chunk.has_empty_cells;
  }
  if (!skipped.empty()) {
    rows.remove_rows([&](std::size_t /*i*/, std::int64_t line) {
      return std::binary_search(skipped.begin(), skipped.end(), line);
    });
  }
  return rows;
}

}  // namespace maskopt::io
