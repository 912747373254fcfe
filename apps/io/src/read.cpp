#include "maskopt/io/read.hpp"

#include <fmt/format.h>

#include "bytes.hpp"
#include "matrix.hpp"
#include "npz.hpp"
#include "sparse.hpp"
#include "table.hpp"

namespace maskopt::io {
namespace {

Matrix read_npz(const std::string& path, const ReadOptions& options) {
  const std::string file = file_of(path);
  const NpzReader archive(file, options.stop);
  if (file != path) return archive.array(path.substr(file.size() + 1));
  if (archive.has("format") && archive.has("shape")) return read_scipy_sparse(archive);
  if (archive.names().empty()) refuse("holds no array");
  if (archive.names().size() > 1) {
    refuse("holds several arrays ({}); name one, as in {}:{}", fmt::join(archive.names(), ", "),
           path, archive.names()[0]);
  }
  return archive.array(archive.names()[0]);
}

SparseMatrix text_edges(Table table, const ReadOptions& options) {
  table.settle_list(options);
  const bool starts_with_rows = names_edge_columns(table) && is_row_name(table.names[0]);
  if (table.rows.columns == 4 && !starts_with_rows &&
      options.row_labels.value_or(table.numbers_its_rows())) {
    table.drop_first_column();
  }
  if (table.rows.columns != 3) {
    refuse("has {} columns of numbers, but an edge list has 3: row, column and value{}",
           table.rows.columns, table.had_labels ? "; rows and columns are numbers from 0" : "");
  }
  return from_edge_list(table);
}

SparseMatrix array_edges(const Array& array) {
  if (array.shape.size() != 2 || array.shape[1] != 3) {
    refuse("is {}, but an edge list has 3 columns: row, column and value", describe(array.shape));
  }
  const Shared<double> cells = as_doubles(array.elements);
  const Rows edges{.values = Buffer<double>(cells.size()), .count = cells.size() / 3, .columns = 3};
  std::copy(cells.begin(), cells.end(), edges.values.begin());
  return from_edge_list({.rows = edges});
}

}  // namespace

Matrix read_any(const std::string& path, const ReadOptions& options) {
  const Format format = format_of(file_of(path));
  if (format == Format::unknown) refuse("the name must end in {}", kKnownExtensions);
  if (format == Format::npy) return parse_npy(map_file(path));
  if (format == Format::npz) return read_npz(path, options);
  if (format == Format::matrix_market) {
    return parse_matrix_market(view_of(read_text(path, options.stop)), options);
  }
  Table table = read_table(path, options);
  if (names_edge_columns(table) && table.rows.columns <= 3) {
    refuse("its header is that of an edge list, but a dense table is needed here; see --edges");
  }
  table.settle_matrix(options);
  return table.array();
}

std::string file_of(const std::string& path) {
  constexpr std::string_view kMark = ".npz:";
  const std::size_t mark = lower_case(path).rfind(kMark);
  return mark == std::string::npos ? path : path.substr(0, mark + kMark.size() - 1);
}

Matrix read_matrix(const std::string& path, const ReadOptions& options) {
  return reading(path, [&] { return read_any(path, options); });
}

Array read_array(const std::string& path, const ReadOptions& options) {
  Matrix matrix = read_matrix(path, options);
  if (auto* dense = std::get_if<Array>(&matrix)) return std::move(*dense);
  refuse("{}: is sparse, but a dense array is needed here", path);
}

SparseMatrix read_edges(const std::string& path, const ReadOptions& options) {
  return reading(path, [&] {
    if (is_delimited(format_of(file_of(path))))
      return text_edges(read_table(path, options), options);
    const Matrix matrix = read_any(path, options);
    const auto* sparse = std::get_if<SparseMatrix>(&matrix);
    return sparse != nullptr ? *sparse : array_edges(std::get<Array>(matrix));
  });
}

std::optional<Array> read_result_member(const std::string& path, const std::string& member,
                                        const ReadOptions& options) {
  return reading(path, [&]() -> std::optional<Array> {
    if (format_of(path) != Format::npz) return std::nullopt;
    const NpzReader archive(path, options.stop);
    if (archive.has("maskopt_format")) {
      const Shared<double> version = as_doubles(archive.array("maskopt_format").elements);
      if (version.size() != 1) refuse("is damaged: its maskopt_format is not one number");
      if (version[0] != kResultFormat) {
        refuse("has maskopt_format {}, but this version reads format {}", version[0],
               kResultFormat);
      }
    }
    if (!archive.has(member)) return std::nullopt;
    return archive.array(member);
  });
}

}  // namespace maskopt::io
