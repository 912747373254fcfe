// The Matrix Market exchange format: https://math.nist.gov/MatrixMarket/formats.html
#include "bytes.hpp"
#include "sparse.hpp"

namespace maskopt::io {
namespace {

struct Banner {
  bool coordinate = true;
  bool pattern = false;
  /// Entry (j, i) is this times entry (i, j), or 0 if the file lists both.
  double mirror = 0;
};

Banner parse_banner(std::string_view line) {
  const std::string lower = lower_case(line);
  const Cells words = split_cells(lower, kBlanks);
  constexpr std::size_t kWords = 5;
  if (words.size() != kWords || !words[0].ends_with("%matrixmarket") || words[1] != "matrix" ||
      !is_one_of(words[2], {"coordinate", "array"}) ||
      !is_one_of(words[4], {"general", "symmetric", "hermitian", "skew-symmetric"})) {
    refuse("line 1 is not a banner such as '%%MatrixMarket matrix coordinate real general'");
  }
  if (!is_one_of(words[3], {"real", "double", "integer", "unsigned-integer", "pattern"})) {
    refuse("line 1: {:.20} entries cannot be read; save real ones", words[3]);
  }
  Banner banner{.coordinate = words[2] == "coordinate", .pattern = words[3] == "pattern"};
  if (words[4] != "general") banner.mirror = words[4] == "skew-symmetric" ? -1 : 1;
  return banner;
}

SparseMatrix from_coordinates(const Rows& entries, const Banner& banner, Index rows, Index cols) {
  for (std::size_t i = 0; i < entries.count; ++i) {
    const std::span<const double> entry = entries.row(i);
    if (!is_index(entry[0] - 1, rows) || !is_index(entry[1] - 1, cols)) {
      refuse("line {}: ({}, {}) is outside the {} x {} matrix, whose indices start at 1",
             entries.line(i), entry[0], entry[1], rows, cols);
    }
  }
  return compress<double>(rows, cols, [&](const auto& emit) {
    for (std::size_t at = 0; at < entries.count; ++at) {
      const std::span<const double> entry = entries.row(at);
      const auto i = static_cast<Index>(entry[0]) - 1;
      const auto j = static_cast<Index>(entry[1]) - 1;
      const double value = banner.pattern ? 1 : entry[2];
      emit(i, j, value);
      if (banner.mirror != 0 && i != j) emit(j, i, banner.mirror * value);
    }
  });
}

/// Dense values come by columns: of a mirrored matrix, only those of the lower triangle.
Array from_columns(const Rows& entries, const Banner& banner, Offset rows, Offset cols) {
  const Buffer<double> dense(rows * cols);
  std::size_t next = 0;
  for (Offset j = 0; j < cols; ++j) {
    Offset i = banner.mirror == 0 ? 0 : j;
    if (banner.mirror < 0) dense[i++ * cols + j] = 0;
    for (; i < rows; ++i) {
      const double value = entries.values[next++];
      if (banner.mirror != 0) dense[j * cols + i] = banner.mirror * value;
      dense[i * cols + j] = value;
    }
  }
  return {{rows, cols}, dense.share()};
}

}  // namespace

Matrix read_matrix_market(const std::string& path, const ReadOptions& options) {
  const Shared<char> bytes = read_text(path, options.stop);
  std::string_view text = view_of(bytes);
  const Banner banner = parse_banner(take_line(text));
  std::int64_t line = 1;
  std::string_view size_line;
  for (; is_ignored(size_line); ++line) {
    if (text.empty()) refuse("is cut short before its line of sizes");
    size_line = take_line(text);
  }
  const std::size_t given = banner.coordinate ? 3 : 2;
  const Rows sizes =
      parse_rows(size_line, {.columns = given, .required = given, .first_line = line}, options);
  const double rows = sizes.values[0];
  const double cols = sizes.values[1];
  check_sides(rows, cols);
  if (banner.mirror != 0 && rows != cols)
    refuse("line {}: a symmetric matrix must be square", line);

  const std::size_t columns = (banner.coordinate ? 2 : 0) + (banner.pattern ? 0 : 1);
  if (columns == 0) refuse("line 1: a pattern must be in coordinate form");
  const Rows entries =
      parse_rows(text, {.columns = columns, .required = columns, .first_line = line + 1}, options);
  const double dense_count = banner.mirror == 0 ? rows * cols : rows * (rows + banner.mirror) / 2;
  const double claimed = banner.coordinate ? sizes.values[2] : dense_count;
  if (claimed != static_cast<double>(entries.count)) {
    refuse("is damaged or cut short: line {} claims {} entries, but it holds {}", line, claimed,
           entries.count);
  }
  if (banner.coordinate) {
    return from_coordinates(entries, banner, static_cast<Index>(rows), static_cast<Index>(cols));
  }
  return from_columns(entries, banner, static_cast<Offset>(rows), static_cast<Offset>(cols));
}

}  // namespace maskopt::io
