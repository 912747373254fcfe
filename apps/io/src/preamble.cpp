#include "preamble.hpp"

namespace maskopt::io {
namespace {

bool is_word(std::string_view cell) {
  return !is_missing(cell) && !is_number(cell) && !is_spreadsheet_error(cell) &&
         !is_formatted_number(cell);
}

/// What pandas and spreadsheets call a column of row labels.
bool names_labels(std::string_view cell) {
  return is_one_of(lower_case(cell), {"unnamed: 0", "index", "id"});
}

Cells split_alone(std::string_view line) { return split_cells(line, find_delimiter(line)); }

/// A line that shows what the data look like: of the first few with numbers, the last with the
/// most.
std::string_view sample_line(std::string_view text, const std::stop_token& stop) {
  // Enough to get past a title and a header that hold numbers too.
  constexpr int kLinesCompared = 8;
  std::string_view sample;
  std::ptrdiff_t most = 1;
  for (int compared = 0; compared < kLinesCompared && !text.empty();) {
    check_stop(stop);
    const std::string_view line = take_line(text);
    if (is_ignored(line)) continue;
    const Cells cells = split_alone(line);
    const auto numbers = std::count_if(cells.begin(), cells.end(), is_number);
    if (numbers > 0) ++compared;
    if (numbers < most) continue;
    most = numbers;
    sample = line;
  }
  if (sample.empty()) refuse("holds no line of numbers");
  return sample;
}

/// Whether a line above the data is a title or a header. One that mixes numbers and words is
/// taken as data, so that a mistyped first row is refused instead of skipped.
bool is_heading(const Cells& cells, const Cells& sample) {
  const auto numbers = std::count_if(cells.begin(), cells.end(), is_number);
  const auto words = std::count_if(cells.begin(), cells.end(), is_word);
  if (numbers == 0 && words == 1 && is_word(cells[0]) && filled(cells) > 1) {
    return filled(cells) != filled(sample);  // Or else it is a label before NA.
  }
  if (numbers == 0) return filled(cells) == 0 || words > 0;
  const bool title = filled(cells) < filled(sample) && words >= numbers && is_word(cells[0]);
  const std::string_view first_name = cells[0].empty() ? cells[1] : cells[0];
  return title || names_labels(first_name) || first_name == "level_0";
}

/// pandas and R leave the corner above their row labels empty, whatever the columns are called.
bool is_header_over_labels(const Cells& cells, const Cells& sample) {
  return cells.size() > 1 && cells[0].empty() && !sample[0].empty() &&
         std::none_of(cells.begin() + 1, cells.end(), [](auto cell) { return cell.empty(); });
}

/// An empty corner may also be a missing first number, unless what follows it looks like names.
bool looks_like_names(const Cells& header, const Cells& sample) {
  if (is_word(sample[0]) || std::all_of(header.begin() + 1, header.end(), is_word)) return true;
  double previous = -1;
  for (const std::string_view cell : std::span(header).subspan(1)) {
    const double number = parse_number(cell).value_or(previous);
    if (number <= previous || cell.find_first_not_of("0123456789") != std::string::npos)
      return false;
    previous = number;
  }
  return true;
}

/// Takes a line, and those after it that a quoted line break joins to it.
std::string_view take_record(std::string_view& text) {
  const std::string_view all = text;
  std::string_view record = take_line(text);
  while (!is_ignored(record) && has_open_quote(record)) {
    const std::size_t quote = all.find('"', record.size());
    if (quote == std::string::npos) break;
    text = all.substr(quote);
    record = all.substr(0, quote + take_line(text).size());
  }
  return record;
}

/// Whether a line that would pass for a title or a comment has the place of a row with a label.
bool is_labelled_row(std::string_view line, const Preamble& above, const Cells& sample) {
  const Cells cells = split_cells(line, above.delimiter);
  if (cells.size() != sample.size() || cells.size() < 2 || cells[0].empty()) return false;
  const bool labelled = !above.header.empty() && above.header[0].empty();
  if (!is_ignored(line)) return labelled && filled(cells) == 1;
  return (labelled || is_word(sample[0])) && std::all_of(cells.begin() + 1, cells.end(), is_number);
}

Layout::Label find_label(const Preamble& preamble, const ReadOptions& options) {
  const Cells& header = preamble.header;
  const Cells& first = preamble.first_row;
  if (first.size() < 2 || first[0].empty()) return Layout::Label::none;
  if (!header.empty()) {
    // R's write.table quotes the labels even if they are numbers.
    const bool quoted = preamble.lacks_corner() && preamble.body.starts_with('"');
    if (header[0].empty() || ((quoted || names_labels(header[0])) && options.row_labels != false)) {
      return Layout::Label::anything;
    }
  }
  return is_word(first[0]) ? Layout::Label::words : Layout::Label::none;
}

/// Under labels, sums would pass for one more row or column of data.
void refuse_totals(const Preamble& preamble) {
  const std::string_view body = preamble.body.substr(0, preamble.body.find_last_of("0123456789"));
  const Cells last_row = split_cells(body.substr(body.rfind('\n') + 1), preamble.delimiter);
  const Cells& header = preamble.header;
  for (const std::string_view name : {last_row[0], header.size() > 2 ? header.back() : ""}) {
    if (is_one_of(lower_case(name), {"total", "totals", "total:", "grand total", "sum", "all"})) {
      refuse("its last line or column, '{}', holds totals and not data; delete it", name);
    }
  }
}

}  // namespace

Preamble find_preamble(std::string_view text, const ReadOptions& options,
                       std::optional<char> delimiter) {
  if (text.starts_with("%%MatrixMarket")) refuse("is a Matrix Market file; name it .mtx");
  const std::string_view sample_text = sample_line(text, options.stop);
  Preamble preamble{delimiter.value_or(find_delimiter(sample_text))};
  const Cells sample = split_cells(sample_text, preamble.delimiter);
  for (; !text.empty(); ++preamble.first_line) {
    check_stop(options.stop);
    preamble.body = text;
    const std::string_view line = take_record(text);
    const bool labelled_row = is_labelled_row(line, preamble, sample);
    if (is_ignored(line) && !labelled_row) continue;
    Cells cells = split_cells(line, preamble.delimiter);
    const bool corner = preamble.header.empty() && is_header_over_labels(cells, sample) &&
                        options.header.value_or(looks_like_names(cells, sample));
    const Cells alone = split_alone(line);
    if (labelled_row || std::all_of(alone.begin(), alone.end(), is_number) ||
        !(corner || is_heading(cells, sample))) {
      preamble.first_row = std::move(cells);
      return preamble;
    }
    preamble.first_line += std::count(line.begin(), line.end(), '\n');
    const auto named = std::count_if(cells.begin(), cells.end(), [](auto c) { return !c.empty(); });
    const bool spans_table =
        filled(cells) + 1 >= filled(sample) && (named > 1 || sample.size() < 3);
    if (spans_table && named > 0) preamble.header = std::move(cells);
  }
  refuse("holds no line of numbers");
}

Layout find_layout(const Preamble& preamble, const ReadOptions& options) {
  Layout layout{.delimiter = preamble.delimiter,
                .label = find_label(preamble, options),
                .first_line = preamble.first_line};
  if (layout.labels() > 0) refuse_totals(preamble);
  layout.columns = preamble.first_row.size() - layout.labels();
  layout.required = filled(preamble.first_row) - layout.labels();
  return layout;
}

std::int64_t count_comma_decimals(const Preamble& preamble) {
  if (preamble.delimiter != ',' || preamble.header.size() > 1) return 0;
  std::int64_t count = 0;
  for (std::string_view rest = preamble.body; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (is_ignored(line)) continue;
    if (!is_number(line) || line.ends_with(',')) return 0;
    ++count;
  }
  return count;
}

bool counts_before_commas(const Preamble& preamble) {
  std::int64_t next = preamble.first_row[0] == "0" ? 0 : 1;
  for (std::string_view rest = preamble.body; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (!is_ignored(line) && !line.starts_with(fmt::format("{},", next++))) return false;
  }
  return true;
}

}  // namespace maskopt::io
