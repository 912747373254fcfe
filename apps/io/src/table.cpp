#include "table.hpp"

#include "bytes.hpp"

namespace maskopt::io {
namespace {

bool is_number(std::string_view cell) { return parse_number(cell).has_value(); }
bool is_word(std::string_view cell) {
  return !is_missing(cell) && !is_number(cell) && !is_spreadsheet_error(cell);
}
bool is_whole(double value) { return value == std::floor(value) || std::isnan(value); }

bool is_empty_row(std::span<const double> row) {
  return std::all_of(row.begin(), row.end(), is_empty_cell);
}

/// The number of cells up to the last that is not empty.
std::size_t filled(const Cells& cells) {
  const auto last = std::find_if(cells.rbegin(), cells.rend(), [](auto c) { return !c.empty(); });
  return cells.rend() - last;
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
  if (numbers == 0) return filled(cells) == 0 || std::any_of(cells.begin(), cells.end(), is_word);
  const auto words = std::count_if(cells.begin(), cells.end(), is_word);
  const bool title = filled(cells) < filled(sample) && words >= numbers && is_word(cells[0]);
  return title || lower_case(cells[0]) == "unnamed: 0";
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

struct Preamble {
  Cells header;
  Cells first_row;
  std::string_view body;
  std::int64_t first_line = 1;
};

Preamble skip_preamble(std::string_view text, char delimiter, const Cells& sample,
                       const ReadOptions& options) {
  Preamble preamble;
  for (; !text.empty(); ++preamble.first_line) {
    check_stop(options.stop);
    preamble.body = text;
    const std::string_view line = take_record(text);
    if (is_ignored(line)) continue;
    Cells cells = split_cells(line, delimiter);
    const bool corner = preamble.header.empty() && is_header_over_labels(cells, sample) &&
                        options.header.value_or(looks_like_names(cells, sample));
    const Cells alone = split_alone(line);
    if (std::all_of(alone.begin(), alone.end(), is_number) ||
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

Layout::Label find_label(const Preamble& preamble, const ReadOptions& options) {
  const Cells& header = preamble.header;
  const Cells& first = preamble.first_row;
  if (first.size() < 2 || first[0].empty() || options.row_labels == false) {
    return Layout::Label::none;
  }
  if (!header.empty()) {
    // R's write.table writes no corner at all, and quotes the labels even if they are numbers.
    const bool no_corner = header.size() + 1 == filled(first) && preamble.body.starts_with('"');
    if (no_corner || is_one_of(lower_case(header[0]), {"", "unnamed: 0", "index", "id"})) {
      return Layout::Label::anything;
    }
  }
  return is_word(first[0]) ? Layout::Label::words : Layout::Label::none;
}

/// Under labels, sums would pass for one more row or column of data.
void refuse_totals(const Preamble& preamble, char delimiter) {
  const std::string_view body = preamble.body.substr(0, preamble.body.find_last_of("0123456789"));
  const Cells last_row = split_cells(body.substr(body.rfind('\n') + 1), delimiter);
  const Cells& header = preamble.header;
  for (const std::string_view name : {last_row[0], header.size() > 2 ? header.back() : ""}) {
    if (is_one_of(lower_case(name), {"total", "totals", "total:", "grand total", "sum", "all"})) {
      refuse("its last line or column, '{}', holds totals and not data; delete it", name);
    }
  }
}

/// Spreadsheets save the empty columns beside a table, and the empty rows below it.
void trim_margins(Table& table) {
  Rows& rows = table.rows;
  while (rows.count > 0 && !table.had_labels && is_empty_row(rows.row(rows.count - 1)))
    --rows.count;
  const auto is_margin = [&](std::size_t column) {
    for (std::size_t i = 0; i < rows.count; ++i) {
      if (!is_empty_cell(rows.row(i)[column])) return false;
    }
    return table.names.empty() || table.names[column].empty();
  };
  std::size_t first = 0;
  std::size_t end = rows.columns;
  while (first < end && is_margin(first)) ++first;
  while (first < end && is_margin(end - 1)) --end;
  rows.keep_columns(first, end - first);
  if (table.names.empty()) return;
  table.names.resize(end);
  table.names.erase(table.names.begin(), table.names.begin() + static_cast<std::ptrdiff_t>(first));
}

}  // namespace

Table read_table(const std::string& path, const ReadOptions& options) {
  const Shared<char> bytes = read_text(path, options.stop);
  const std::string_view text = view_of(bytes);
  if (text.starts_with("%%MatrixMarket")) refuse("is a Matrix Market file; name it .mtx");
  const std::string_view sample = sample_line(text, options.stop);
  const char delimiter = find_delimiter(sample);
  const Preamble preamble = skip_preamble(text, delimiter, split_alone(sample), options);
  const Layout::Label label = find_label(preamble, options);
  const std::size_t labels = label == Layout::Label::none ? 0 : 1;
  if (labels > 0) refuse_totals(preamble, delimiter);
  const Layout layout{.delimiter = delimiter,
                      .label = label,
                      .columns = preamble.first_row.size() - labels,
                      .required = filled(preamble.first_row) - labels,
                      .first_line = preamble.first_line};

  Table table{.rows = parse_rows(preamble.body, layout, options),
              .had_header = !preamble.header.empty(),
              .had_labels = labels > 0};
  if (table.had_header) {
    const Cells& header = preamble.header;
    const std::size_t corner = header.size() < filled(preamble.first_row) ? 0 : labels;
    for (std::size_t at = corner; at < header.size(); ++at) {
      table.names.push_back(lower_case(header[at]));
    }
    table.names.resize(layout.columns);
  }
  if (table.rows.has_empty_cells) trim_margins(table);
  return table;
}

void Table::settle_header(const ReadOptions& options) {
  if (had_header || rows.count == 0 || options.header == false) return;
  if (options.header == true) return drop_first_row();
  const std::span<const double> first = rows.row(0);
  if (first.size() < 2 || rows.count < 2) return;
  const auto breaks_count = [](double left, double right) { return right != left + 1; };
  const bool counts = std::adjacent_find(first.begin(), first.end(), breaks_count) == first.end();
  // Other whole numbers are suspect only where they stand out from what follows.
  constexpr std::size_t kTellingRun = 4;
  const std::span<const double> second = rows.row(1);
  const bool stands_out = first.size() >= kTellingRun && (counts || had_labels) &&
                          std::all_of(first.begin(), first.end(), is_whole) &&
                          !std::all_of(second.begin(), second.end(), is_whole);
  if ((counts && first[0] == 0) || stands_out) {
    refuse(
        "line {} is ambiguous: {}, {}, ... may be data or the names of the columns; pass "
        "--header yes or --header no",
        rows.line(0), first[0], first[1]);
  }
}

bool Table::numbers_its_rows() const {
  if (had_labels || rows.count == 0 || rows.columns < 2) return false;
  const double start = rows.row(0)[0];
  for (std::size_t i = 0; i < rows.count; ++i) {
    if (rows.row(i)[0] != start + static_cast<double>(i)) return false;
  }
  return start == 0 || start == 1;
}

void Table::settle_labels(const ReadOptions& options) {
  if (had_labels || rows.columns == 0 || options.row_labels == false) return;
  if (options.row_labels == true) return drop_first_column();
  if (!numbers_its_rows()) return;
  // A short run is likely to be chance among whole numbers, and unlikely among fractions.
  constexpr std::size_t kRunAmongFractions = 3;
  constexpr std::size_t kRunAmongWholes = 5;
  const std::span<const double> first = rows.row(0);
  const bool whole = std::all_of(first.begin(), first.end(), is_whole);
  if (rows.count >= (whole ? kRunAmongWholes : kRunAmongFractions)) {
    refuse(
        "the first column, from line {}, is ambiguous: {}, {}, ... may be data or the numbers "
        "of the rows; pass --row-labels yes or --row-labels no",
        rows.line(0), first[0], first[0] + 1);
  }
}

void Table::drop_first_row() {
  rows.remove_rows([](std::size_t i, std::int64_t /*line*/) { return i == 0; });
  had_header = true;
}

void Table::drop_first_column() {
  rows.keep_columns(1, rows.columns - 1);
  if (!names.empty()) names.erase(names.begin());
  had_labels = true;
}

void Table::drop_empty_rows() {
  if (!rows.has_empty_cells) return;
  rows.remove_rows([&](std::size_t i, std::int64_t /*line*/) { return is_empty_row(rows.row(i)); });
}

void Table::refuse_empty_cells() const {
  for (std::size_t i = 0; rows.has_empty_cells && i < rows.count; ++i) {
    const std::span<const double> row = rows.row(i);
    const auto empty = std::find_if(row.begin(), row.end(), is_empty_cell);
    if (empty == row.end()) continue;
    refuse("line {}: row {}, column {} is empty or missing; {}", rows.line(i), i,
           empty - row.begin(), is_empty_row(row) ? "delete the empty row" : "give it a number");
  }
}

Array Table::array() const {
  return {
      {static_cast<std::int64_t>(rows.count), static_cast<std::int64_t>(rows.columns)},
      Shared<double>(rows.values.first(rows.count * rows.columns), rows.values.share().owner())};
}

}  // namespace maskopt::io
