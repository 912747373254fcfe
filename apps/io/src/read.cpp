#include "maskopt/io/read.hpp"

#include <fmt/format.h>

#include "bytes.hpp"
#include "npz.hpp"
#include "sparse.hpp"
#include "table.hpp"

namespace maskopt::io {
namespace {

template <class Read>
auto naming(const std::string& path, const Read& read) {
  try {
    return read();
  } catch (const std::invalid_argument& error) {
    refuse("{}: {}", path, error.what());
  }
}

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

Matrix read_any(const std::string& path, const ReadOptions& options) {
  const Format format = format_of(file_of(path));
  if (format == Format::unknown) refuse("the name must end in {}", kKnownExtensions);
  if (format == Format::npy) return parse_npy(map_file(path));
  if (format == Format::npz) return read_npz(path, options);
  if (format == Format::matrix_market) return read_matrix_market(path, options);
  Table table = read_table(path, options);
  if (names_edge_columns(table) && table.rows.columns <= 3) {
    refuse("its header is that of an edge list, but a dense table is needed here; see --edges");
  }
  table.settle_header(options);
  table.settle_labels(options);
  if (!options.empty_is_nan) table.refuse_empty_cells();
  return table.array();
}

Array dense(Matrix matrix) {
  if (!std::holds_alternative<Array>(matrix)) refuse("is sparse, but a dense array is needed here");
  return std::get<Array>(std::move(matrix));
}

/// For tables in which an empty row cannot be a row of missing data.
void settle_list(Table& table, const ReadOptions& options) {
  table.drop_empty_rows();
  table.settle_header(options);
  table.refuse_empty_cells();
}

Matrix read_text_mask(const std::string& path, Index rows, Index cols, const ReadOptions& options) {
  Table table = read_table(path, options);
  settle_list(table, options);
  const std::size_t columns = table.rows.columns;
  const Shared<double> cells = as_doubles(table.array().elements);
  // An edge list made of 0 and 1 alone has no more pairs than this.
  constexpr std::size_t kBinaryPairs = 4;
  const bool fits =
      columns == static_cast<std::size_t>(cols) && table.rows.count % std::max(rows, 1) == 0;
  const bool is_dense =
      (fits || table.rows.count > kBinaryPairs) &&
      std::all_of(cells.begin(), cells.end(), [](double cell) { return cell <= 1; });
  if ((columns == 2 || columns == 3) && (names_edge_columns(table) || !is_dense)) {
    return mask_from_edge_list(table, rows, cols);
  }
  if (columns == static_cast<std::size_t>(cols) + 1 && table.numbers_its_rows()) {
    table.drop_first_column();
  }
  return table.array();
}

Array read_text_list(const std::string& path, std::int64_t expected, const ReadOptions& options) {
  Table table = read_table(path, options);
  table.refuse_empty_cells();
  const Rows& rows = table.rows;
  const auto fits = [&](std::size_t count) { return static_cast<std::int64_t>(count) == expected; };
  if (rows.columns == 2 && fits(rows.count) && table.numbers_its_rows()) table.drop_first_column();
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

}  // namespace

std::string file_of(const std::string& path) {
  constexpr std::string_view kMark = ".npz:";
  const std::size_t mark = lower_case(path).rfind(kMark);
  return mark == std::string::npos ? path : path.substr(0, mark + kMark.size() - 1);
}

Matrix read_matrix(const std::string& path, const ReadOptions& options) {
  return naming(path, [&] { return read_any(path, options); });
}

Array read_array(const std::string& path, const ReadOptions& options) {
  return naming(path, [&] { return dense(read_any(path, options)); });
}

SparseMatrix read_edges(const std::string& path, const ReadOptions& options) {
  return naming(path, [&] {
    if (is_delimited(format_of(file_of(path)))) {
      Table table = read_table(path, options);
      settle_list(table, options);
      if (options.row_labels == true) table.settle_labels(options);
      return from_edge_list(std::move(table));
    }
    const Matrix matrix = read_any(path, options);
    if (const auto* sparse = std::get_if<SparseMatrix>(&matrix)) return *sparse;
    const auto& array = std::get<Array>(matrix);
    if (array.shape.size() != 2 || array.shape[1] != 3) {
      refuse("is {}, but an edge list has 3 columns: row, column and value", describe(array.shape));
    }
    const Shared<double> cells = as_doubles(array.elements);
    const Rows edges{
        .values = Buffer<double>(cells.size()), .count = cells.size() / 3, .columns = 3};
    std::copy(cells.begin(), cells.end(), edges.values.begin());
    return from_edge_list({.rows = edges});
  });
}

Matrix read_mask(const std::string& path, Index rows, Index cols, const ReadOptions& options) {
  return naming(path, [&] {
    const bool text = is_delimited(format_of(file_of(path)));
    return to_mask(text ? read_text_mask(path, rows, cols, options) : read_any(path, options));
  });
}

Array read_list(const std::string& path, std::int64_t expected, const ReadOptions& options) {
  return naming(path, [&] {
    const bool text = is_delimited(format_of(file_of(path)));
    return text ? read_text_list(path, expected, options) : dense(read_any(path, options));
  });
}

std::vector<std::int64_t> read_counts(const std::string& path, std::int64_t expected,
                                      const ReadOptions& options) {
  const Array array = read_list(path, expected, options);
  return naming(path, [&] {
    const Shared<std::int64_t> counts = as_integers<std::int64_t>(array.elements, "the list");
    for (std::size_t at = 0; at < counts.size(); ++at) {
      if (counts[at] < 0) refuse("entry {} is {}, but a count cannot be negative", at, counts[at]);
    }
    return std::vector<std::int64_t>(counts.begin(), counts.end());
  });
}

std::optional<Array> read_result_member(const std::string& path, const std::string& member,
                                        const ReadOptions& options) {
  return naming(path, [&]() -> std::optional<Array> {
    if (format_of(path) != Format::npz) return std::nullopt;
    const NpzReader archive(path, options.stop);
    if (archive.has("maskopt_format")) {
      const Shared<double> version = as_doubles(archive.array("maskopt_format").elements);
      if (version.size() != 1 || version[0] != kResultFormat) {
        refuse("has maskopt_format {}, but this version reads format {}", fmt::join(version, " "),
               kResultFormat);
      }
    }
    if (!archive.has(member)) return std::nullopt;
    return archive.array(member);
  });
}

}  // namespace maskopt::io
