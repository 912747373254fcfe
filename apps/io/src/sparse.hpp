// Sparse formats, and their conversion to compressed rows.
#pragma once

#include <string>

#include "maskopt/io/read.hpp"
#include "npz.hpp"
#include "support.hpp"
#include "table.hpp"

namespace maskopt::io {

/// Sorts entries into rows by counting. `for_each_entry(emit)` is called twice, and calls
/// emit(row, column, value) with indices that are in range.
template <class Value, class ForEachEntry>
SparseMatrix compress(Index rows, Index cols, const ForEachEntry& for_each_entry) {
  // Row i counts in slot i + 2 and then fills through slot i + 1, which ends as its end.
  std::vector<Offset> row_start(static_cast<std::size_t>(rows) + 2);
  for_each_entry([&](Offset row, Index /*column*/, Value /*value*/) { ++row_start[row + 2]; });
  for (std::size_t at = 1; at < row_start.size(); ++at) row_start[at] += row_start[at - 1];
  const Buffer<Index> columns(row_start.back());
  const Buffer<Value> values(row_start.back());
  for_each_entry([&](Offset row, Index column, Value value) {
    const Offset at = row_start[row + 1]++;
    columns[at] = column;
    values[at] = value;
  });
  row_start.pop_back();
  return {rows, cols, Shared<Offset>(std::move(row_start)), columns.share(), values.share()};
}

/// What scipy.sparse.save_npz writes: CSR, CSC, COO, BSR or DIA.
SparseMatrix read_scipy_sparse(const NpzReader& archive);

Matrix parse_matrix_market(std::string_view text, const ReadOptions& options);

/// A table of row, column and perhaps value. The shape is the least that holds every entry, with
/// a whole number of items of `item_rows` if that is not 0.
SparseMatrix from_edge_list(const Table& table, Index item_rows = 0,
                            std::optional<Index> cols = {});

/// Whether a header's word, in lower case, is one for the rows of an edge list.
bool is_row_name(std::string_view name);

/// Whether the header calls one column the row and another the column.
bool names_edge_columns(const Table& table);

}  // namespace maskopt::io
