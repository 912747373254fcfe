// Lists of masses and counts, which their expected length helps to read.
#include "bytes.hpp"
#include "matrix.hpp"
#include "preamble.hpp"
#include "table.hpp"

namespace maskopt::io {
namespace {

/// Lines such as 0,25 are one number each if that makes the right count. Where they run 0,x 1,y
/// 2,z, they may as well be numbered.
bool has_decimal_commas(std::string_view text, std::int64_t expected, const ReadOptions& options) {
  const Preamble preamble = find_preamble(text, options);
  const std::int64_t lines = count_comma_decimals(preamble);
  if (lines == 0 || expected <= 0 || lines % expected != 0) return false;
  if (!preamble.header.empty()) return true;
  if (options.row_labels) return !*options.row_labels;
  if (!counts_before_commas(preamble)) return true;
  refuse(
      "line {} is ambiguous: its comma may mark decimals or follow the number of the row; pass "
      "--row-labels no or --row-labels yes",
      preamble.first_line);
}

Array text_list(Table table, std::int64_t expected, const ReadOptions& options) {
  const Rows& rows = table.rows;
  const auto fits = [&](std::size_t count) { return static_cast<std::int64_t>(count) == expected; };
  if (rows.has_empty_cells && !fits(rows.count * rows.columns)) table.drop_empty_rows();
  table.refuse_empty_cells();
  if (rows.columns == 2 && fits(rows.count) && !table.had_labels &&
      options.row_labels.value_or(table.numbers_its_rows())) {
    table.drop_first_column();
  }
  // pandas heads an unnamed list with 0, and an unnamed row with 0, 1, 2, ...
  if (!table.had_header && rows.count > 1 && fits((rows.count - 1) * rows.columns)) {
    if (rows.columns == 1 && rows.values[0] == 0 && !options.header) {
      refuse(
          "line {} is ambiguous: there is one number too many, and 0 may name the column; pass "
          "--header yes if it does",
          rows.line(0));
    }
    table.settle_header(options);
  }
  return table.array();
}

/// Several lists side by side, or one beside its labels, must not be read as lists in turn.
void refuse_columns(const Shape& shape, std::int64_t expected) {
  if (shape.size() == 2 && shape[0] == expected && expected > 1 && shape[1] > 1 &&
      shape[1] != expected) {
    refuse("is {}, but must be one list of {} numbers, or have one such list in each row",
           describe(shape), expected);
  }
}

Array read_numbers(const std::string& path, std::int64_t expected, bool whole,
                   const ReadOptions& options) {
  if (!is_delimited(format_of(file_of(path)))) return read_array(path, options);
  return reading(path, [&] {
    const Shared<char> bytes = read_text(path, options.stop);
    const std::string_view text = view_of(bytes);
    const bool one_column = !whole && has_decimal_commas(text, expected, options);
    return text_list(one_column ? parse_column(text, options) : parse_table(text, options),
                     expected, options);
  });
}

}  // namespace

Array read_list(const std::string& path, std::int64_t expected, const ReadOptions& options) {
  Array list = read_numbers(path, expected, false, options);
  about(path, [&] { refuse_columns(list.shape, expected); });
  return list;
}

std::vector<std::int64_t> read_counts(const std::string& path, std::int64_t expected,
                                      const ReadOptions& options) {
  const Array list = read_numbers(path, expected, true, options);
  return reading(path, [&] {
    refuse_columns(list.shape, expected);
    const Shared<std::int64_t> counts = as_integers<std::int64_t>(list.elements, "the list");
    for (std::size_t at = 0; at < counts.size(); ++at) {
      if (counts[at] < 0) refuse("entry {} is {}, but a count cannot be negative", at, counts[at]);
    }
    return std::vector<std::int64_t>(counts.begin(), counts.end());
  });
}

}  // namespace maskopt::io
