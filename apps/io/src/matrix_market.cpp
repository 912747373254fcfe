// The Matrix Market exchange format: https://math.nist.gov/MatrixMarket/formats.html
#include "bytes.hpp"
#include "maskopt/linalg/team.hpp"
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
    refuse("line 1: {} entries cannot be read; save real ones", excerpt(words[3]));
  }
  Banner banner{.coordinate = words[2] == "coordinate", .pattern = words[3] == "pattern"};
  if (words[4] != "general") banner.mirror = words[4] == "skew-symmetric" ? -1 : 1;
  return banner;
}

Rows parse_numbers(std::string_view text, std::size_t columns, std::int64_t first_line,
                   const ReadOptions& options) {
  Rows rows = parse_rows(text, {.columns = columns, .required = columns, .first_line = first_line},
                         options);
  for (std::size_t i = 0; rows.has_empty_cells && i < rows.count; ++i) {
    if (std::ranges::any_of(rows.row(i), is_empty_cell)) {
      refuse("line {}: a number is missing", rows.line(i));
    }
  }
  return rows;
}

/// `Value` is a byte for a pattern that has no signs.
template <class Value>
SparseMatrix from_coordinates(const Rows& entries, const Banner& banner, Index rows, Index cols) {
  return compress<Value>(rows, cols, [&](const auto& emit) {
    for (std::size_t at = 0; at < entries.count; ++at) {
      const std::span<const double> entry = entries.row(at);
      if (!is_index(entry[0] - 1, rows) || !is_index(entry[1] - 1, cols)) {
        refuse("line {}: ({}, {}) is outside the {} x {} matrix, whose indices start at 1",
               entries.line(at), entry[0], entry[1], rows, cols);
      }
      const auto i = static_cast<Index>(entry[0]) - 1;
      const auto j = static_cast<Index>(entry[1]) - 1;
      const double value = banner.pattern ? 1 : entry[2];
      emit(i, j, static_cast<Value>(value));
      if (banner.mirror != 0 && i != j) emit(j, i, static_cast<Value>(banner.mirror * value));
    }
  });
}

/// Dense values come by columns: of a mirrored matrix, only those of the lower triangle.
Array from_columns(const Rows& entries, const Banner& banner, Offset rows, Offset cols,
                   const ReadOptions& options) {
  // Reads and writes both use whole cache lines within a tile of this side.
  constexpr Offset kTile = 64;
  const Buffer<double> dense(rows * cols);
  const Offset skew = banner.mirror < 0 ? 1 : 0;
  const auto lower = [&](Offset i, Offset j) {
    return i < j + skew ? 0 : entries.values[j * (rows - skew) - j * (j + 1) / 2 + i - skew];
  };
  const auto entry = [&](Offset i, Offset j) {
    if (banner.mirror == 0) return entries.values[j * rows + i];
    return i >= j ? lower(i, j) : banner.mirror * lower(j, i);
  };
  const auto fill_band = [&](int band) {
    for (Offset first = 0; first < cols; first += kTile) {
      for (Offset i = band * kTile; i < std::min((band + 1) * kTile, rows); ++i) {
        for (Offset j = first; j < std::min(first + kTile, cols); ++j)
          dense[i * cols + j] = entry(i, j);
      }
    }
  };
  linalg::Team::assemble(
      dense.size_bytes() > kPieceBytes ? options.threads : 1, [&] { check_stop(options.stop); },
      [&](const linalg::Team& team) {
        team.run(static_cast<int>((rows + kTile - 1) / kTile), fill_band);
      });
  return {{rows, cols}, dense.share()};
}

}  // namespace

Matrix parse_matrix_market(std::string_view text, const ReadOptions& options) {
  const Banner banner = parse_banner(take_line(text));
  std::int64_t line = 1;
  std::string_view size_line;
  for (; is_ignored(size_line); ++line) {
    if (text.empty()) refuse("is cut short before its line of sizes");
    size_line = take_line(text);
  }
  const std::size_t given = banner.coordinate ? 3 : 2;
  const Rows sizes = parse_numbers(size_line, given, line, options);
  const double rows = sizes.values[0];
  const double cols = sizes.values[1];
  if (banner.mirror != 0 && rows != cols)
    refuse("line {}: a symmetric matrix must be square", line);

  const std::size_t columns = (banner.coordinate ? 2 : 0) + (banner.pattern ? 0 : 1);
  if (columns == 0) refuse("line 1: a pattern must be in coordinate form");
  const Rows entries = parse_numbers(text, columns, line + 1, options);
  const double dense_count = banner.mirror == 0 ? rows * cols : rows * (rows + banner.mirror) / 2;
  const double claimed = banner.coordinate ? sizes.values[2] : dense_count;
  if (claimed != static_cast<double>(entries.count)) {
    refuse("is damaged or cut short: line {} claims {} entries, but it holds {}", line, claimed,
           entries.count);
  }
  check_sides(rows, cols);
  const auto height = static_cast<Index>(rows);
  const auto width = static_cast<Index>(cols);
  if (!banner.coordinate) return from_columns(entries, banner, height, width, options);
  return banner.pattern && banner.mirror >= 0
             ? from_coordinates<std::uint8_t>(entries, banner, height, width)
             : from_coordinates<double>(entries, banner, height, width);
}

}  // namespace maskopt::io
