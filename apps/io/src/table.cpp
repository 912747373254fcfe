#include "table.hpp"

#include "bytes.hpp"
#include "preamble.hpp"

namespace maskopt::io {
namespace {

bool is_whole(double value) { return value == std::floor(value) || std::isnan(value); }

bool is_empty_row(std::span<const double> row) {
  return std::all_of(row.begin(), row.end(), is_blank_cell);
}

/// Whether the first column could identify the rows: whole numbers from `least` up, none twice.
bool could_be_labels(const Rows& rows, double least) {
  std::vector<double> labels;
  for (std::size_t i = 0; i < rows.count; ++i) {
    labels.push_back(rows.row(i)[0]);
    if (!is_index(labels.back() - least, kMaxIndex)) return false;
  }
  std::ranges::sort(labels);
  return std::ranges::adjacent_find(labels) == labels.end();
}

[[noreturn]] void refuse_doubtful_labels(const Rows& rows) {
  refuse(
      "the first column, from line {}, is ambiguous: {}, ... may be data or the numbers of the "
      "rows; pass --row-labels yes or --row-labels no",
      rows.line(0), rows.values[0]);
}

/// A header that is one name short is R's, over its row numbers, or else it is a title.
void settle_missing_corner(Table& table, const ReadOptions& options) {
  if (options.row_labels == false || !could_be_labels(table.rows, 1)) return;
  if (!options.row_labels && !(table.numbers_its_rows() && table.rows.count > 1)) {
    refuse_doubtful_labels(table.rows);
  }
  table.drop_first_column();
}

/// pandas writes each level of an index, and an old index that it once read back, without a name.
void drop_unnamed_columns(Table& table) {
  const auto is_unnamed = [](const std::string& name) {
    return name.empty() || name.starts_with("unnamed: 0");
  };
  while (table.had_labels && table.names.size() > 1 && is_unnamed(table.names[0]) &&
         !table.names.back().empty()) {
    for (std::size_t i = 0; i < table.rows.count; ++i) {
      if (!is_index(table.rows.row(i)[0], kMaxIndex)) return;
    }
    table.drop_first_column();
  }
}

/// Spreadsheets save the empty columns beside a table, and the empty rows below it.
void trim_margins(Table& table) {
  Rows& rows = table.rows;
  while (rows.count > 0 && !table.had_labels && is_empty_row(rows.row(rows.count - 1)))
    --rows.count;
  const auto is_margin = [&](std::size_t column) {
    for (std::size_t i = 0; i < rows.count; ++i) {
      if (!is_blank_cell(rows.row(i)[column])) return false;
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

Table parse_body(const Preamble& preamble, const ReadOptions& options) {
  const Layout layout = find_layout(preamble, options);
  const Cells& header = preamble.header;
  Table table{.rows = parse_rows(preamble.body, layout, options),
              .had_header = !header.empty(),
              .had_labels = layout.labels() > 0,
              .may_be_one_column = header.size() == 1 && count_comma_decimals(preamble) > 0};
  if (preamble.lacks_corner() && !table.had_labels && !table.may_be_one_column) {
    settle_missing_corner(table, options);
  }
  if (table.had_header) {
    const std::size_t corner = header.size() < filled(preamble.first_row) ? 0 : layout.labels();
    for (std::size_t at = corner; at < header.size(); ++at) {
      table.names.push_back(lower_case(header[at]));
    }
    table.names.resize(table.rows.columns);
  }
  if (table.rows.has_empty_cells) trim_margins(table);
  drop_unnamed_columns(table);
  return table;
}

}  // namespace

Table parse_table(std::string_view text, const ReadOptions& options) {
  return parse_body(find_preamble(text, options), options);
}

Table parse_column(std::string_view text, const ReadOptions& options) {
  return parse_body(find_preamble(text, options, '\t'), options);
}

Table read_table(const std::string& path, const ReadOptions& options) {
  return parse_table(view_of(read_text(path, options.stop)), options);
}

void Table::settle_matrix(const ReadOptions& options) {
  if (may_be_one_column && options.header != false) {
    refuse(
        "line {} is ambiguous: under a single name, its comma may mark decimals; if so save with "
        "decimal points, and if not pass --header no",
        rows.line(0));
  }
  settle_header(options);
  settle_labels(options);
  if (!options.empty_is_nan) refuse_empty_cells();
}

void Table::settle_list(const ReadOptions& options) {
  drop_empty_rows();
  settle_header(options);
  refuse_empty_cells();
}

void Table::settle_header(const ReadOptions& options) {
  if (had_header || rows.count == 0 || options.header == false) return;
  if (options.header == true) return drop_first_row();
  const std::span<const double> first = rows.row(0);
  if (first.size() < 2 || rows.count < 2) return;
  const auto breaks_count = [](double left, double right) { return right != left + 1; };
  const bool counts = std::adjacent_find(first.begin(), first.end(), breaks_count) == first.end();
  const bool ascends = std::ranges::adjacent_find(first, std::greater_equal()) == first.end();
  // Other whole numbers are suspect only where they stand out from what follows.
  constexpr std::size_t kTellingRun = 4;
  const std::span<const double> second = rows.row(1);
  const bool stands_out = first.size() >= kTellingRun && (ascends || had_labels) &&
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
  if (rows.count == 0 || rows.columns < 2) return false;
  const double start = rows.row(0)[0];
  for (std::size_t i = 0; i < rows.count; ++i) {
    if (rows.row(i)[0] != start + static_cast<double>(i)) return false;
  }
  return start == 0 || start == 1;
}

void Table::settle_labels(const ReadOptions& options) {
  if (rows.count == 0 || rows.columns == 0 || options.row_labels == false) return;
  // A short run is likely to be chance among whole numbers, and unlikely among fractions.
  constexpr std::size_t kRunAmongFractions = 3;
  constexpr std::size_t kRunAmongWholes = 5;
  const std::span<const double> first = rows.row(0);
  const bool whole = std::all_of(first.begin(), first.end(), is_whole);
  const bool counts =
      rows.count >= (whole ? kRunAmongWholes : kRunAmongFractions) && numbers_its_rows();
  // What is left of a count after sorting or filtering.
  const bool stands_out = !had_labels && !whole && rows.count >= kRunAmongWholes &&
                          rows.columns > 2 && could_be_labels(rows, 0);
  if (!options.row_labels && (counts || stands_out)) refuse_doubtful_labels(rows);
  if (options.row_labels && (counts || !had_labels)) drop_first_column();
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

Shared<double> Table::cells() const {
  return rows.values.share().slice(0, rows.count * rows.columns);
}

Array Table::array() const {
  return {{static_cast<std::int64_t>(rows.count), static_cast<std::int64_t>(rows.columns)},
          cells()};
}

}  // namespace maskopt::io
