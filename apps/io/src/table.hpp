// Delimited text as people save it: with titles, a header, row labels and empty margins.
#pragma once

#include <string>
#include <vector>

#include "rows.hpp"

namespace maskopt::io {

/// The numbers of a table, without the parts that are plainly not data. What the first row or
/// column means may depend on the table's use, so its readers settle that with the methods here.
struct Table {
  Rows rows;
  /// In lower case, one for each column. Empty if there is no header.
  std::vector<std::string> names;
  bool had_header = false;
  bool had_labels = false;
  /// One name stands over two columns, which decimal commas would also explain.
  bool may_be_one_column = false;

  /// For a dense matrix: settles the header and the labels, and refuses empty cells unless told.
  void settle_matrix(const ReadOptions& options);
  /// For tables in which an empty row cannot be a row of missing data.
  void settle_list(const ReadOptions& options);

  /// Drops a header made of numbers if told to, and refuses what looks like one if not told.
  void settle_header(const ReadOptions& options);
  /// Likewise for a first column that numbers the rows.
  void settle_labels(const ReadOptions& options);
  /// Whether the first column is 0, 1, 2, ... or 1, 2, 3, ...
  [[nodiscard]] bool numbers_its_rows() const;

  void drop_first_row();
  void drop_first_column();
  void drop_empty_rows();
  void refuse_empty_cells() const;

  [[nodiscard]] Shared<double> cells() const;
  [[nodiscard]] Array array() const;
};

/// The text is as read_text gives it.
Table parse_table(std::string_view text, const ReadOptions& options);
/// One number a line, in which a comma marks decimals.
Table parse_column(std::string_view text, const ReadOptions& options);

Table read_table(const std::string& path, const ReadOptions& options);

}  // namespace maskopt::io
