#include "maskopt/io/hypergraphs.hpp"

#include "maskopt/io/write.hpp"
#include "npy.hpp"
#include "stream.hpp"
#include "support.hpp"

namespace maskopt::io {
namespace {

/// Writes `count` rows of int32 in any format but .npz. `cell(row, column)` gives them.
template <class Cell>
void write_table(const StagedFile& file, const std::vector<std::string>& names, Offset count,
                 const Cell& cell) {
  // Roughly, of a number as text.
  constexpr std::size_t kCellBytes = 4;
  const Format format = format_of(file.path());
  const Offset columns = std::ssize(names);
  Stream stream(file);
  const auto write_rows = [&](const auto& print_cell) {
    stream.write_records(count, columns * kCellBytes, [&](Offset begin, Offset end, Text& text) {
      for (Offset row = begin; row < end; ++row) {
        for (Offset at = 0; at < columns; ++at) print_cell(text, cell(row, at), at + 1 == columns);
      }
    });
  };
  if (format == Format::npy) {
    stream.write(npy_header("i4", {count, columns}));
    write_rows([](Text& text, Index number, bool /*last*/) {
      text.append(std::string_view(reinterpret_cast<const char*>(&number), sizeof number));
    });
  } else if (format == Format::matrix_market) {
    stream.write(
        fmt::format("%%MatrixMarket matrix array integer general\n{} {}\n", count, columns));
    stream.write_records(count * columns, kCellBytes, [&](Offset begin, Offset end, Text& text) {
      for (Offset at = begin; at < end; ++at) {
        print(text, FMT_COMPILE("{}\n"), cell(at % count, at / count));
      }
    });
  } else {
    const char gap = delimiter_of(format);
    stream.write(fmt::format("{}\n", fmt::join(names, std::string(1, gap))));
    write_rows([gap](Text& text, Index number, bool last) {
      print(text, FMT_COMPILE("{}{}"), number, last ? '\n' : gap);
    });
  }
  stream.close();
}

Shared<Index> whole_numbers(const std::string& path, const Array& array) {
  return reading(path, [&] { return as_integers<Index>(array.elements, "the partition"); });
}

PartitionLists read_partition_archive(const std::string& path, const ReadOptions& options) {
  const std::optional<Array> edges = read_result_member(path, "edges", options);
  const std::optional<Array> classes = read_result_member(path, "classes", options);
  if (!edges || !classes || edges->shape.size() != 2 || edges->shape[1] > kMaxIndex ||
      classes->shape != Shape{edges->shape[0]}) {
    refuse("{}: a partition needs the members edges [count, width] and classes [count]", path);
  }
  return {static_cast<Index>(edges->shape[1]), whole_numbers(path, *edges),
          whole_numbers(path, *classes)};
}

}  // namespace

void write_partition(const StagedFile& file, const PartitionLists& lists) {
  const Offset count = std::ssize(lists.classes);
  if (format_of(file.path()) == Format::npz) {
    return write_result(file, {{"edges", {{count, lists.width}, lists.edges}},
                               {"classes", {{count}, lists.classes}}});
  }
  std::vector<std::string> names{"class"};
  for (Index k = 0; k < lists.width; ++k) names.push_back(fmt::format("point{}", k));
  const auto cell = [&](Offset row, Offset column) {
    return column == 0 ? lists.classes[row] : lists.edges[row * lists.width + column - 1];
  };
  write_table(file, names, count, cell);
}

PartitionLists read_partition(const std::string& path, const ReadOptions& options) {
  if (format_of(path) == Format::npz) return read_partition_archive(path, options);
  // Classes of one edge each would pass for row labels.
  ReadOptions plain = options;
  plain.header = plain.row_labels = false;
  const Array table = read_array(path, plain);
  if (table.shape.size() != 2 || table.shape[1] < 1 || table.shape[1] > kMaxIndex) {
    refuse("{}: is {}, but a partition is a table of class and points", path,
           describe(table.shape));
  }
  const Shared<Index> cells = whole_numbers(path, table);
  std::vector<Index> edges;
  std::vector<Index> classes;
  for (auto row = cells.begin(); row != cells.end(); row += table.shape[1]) {
    classes.push_back(*row);
    edges.insert(edges.end(), row + 1, row + table.shape[1]);
  }
  return {static_cast<Index>(table.shape[1] - 1), Shared<Index>(std::move(edges)),
          Shared<Index>(std::move(classes))};
}

void write_loads(const StagedFile& file, std::span<const Index> loads, const Shape& shape,
                 std::span<const Offset> histogram) {
  const Format format = format_of(file.path());
  const Array array = borrow(shape, loads);
  if (format == Format::npy) return write_npy(file, array);
  if (format == Format::npz) {
    const Array counts = borrow({std::ssize(histogram)}, histogram);
    return write_result(file, {{"loads", array}, {"histogram", counts}});
  }
  const auto cell = [&](Offset row, Offset column) {
    if (column == 2) return loads[row];
    return static_cast<Index>(column == 0 ? row / shape.back() : row % shape.back());
  };
  write_table(file, {"item", "key", "load"}, std::ssize(loads), cell);
}

MaskBatch read_mask_batch(const std::string& path, std::optional<Index> rows,
                          std::optional<Index> cols, const ReadOptions& options) {
  if (!cols && is_delimited(format_of(file_of(path)))) {
    Pattern mask = read_pattern(path, options);
    if (rows > 0) {
      const Offset whole_items = (Offset{mask.rows} + *rows - 1) / *rows * *rows;
      reading(path, [&] { check_sides(static_cast<double>(whole_items), mask.cols); });
      mask.rows = static_cast<Index>(whole_items);
      mask.row_start.resize(whole_items + 1, mask.edges());
    }
    return {std::move(mask)};
  }
  const Matrix matrix = read_mask(path, rows.value_or(0), cols.value_or(0), options);
  const auto* dense = std::get_if<Array>(&matrix);
  if (dense != nullptr && dense->shape.size() < 2) {
    refuse("{}: has {} axes, but a mask has at least 2", path, dense->shape.size());
  }
  MaskBatch batch{reading(path, [&] { return to_pattern(matrix); })};
  if (dense != nullptr) {
    batch.axes.assign(dense->shape.begin(), dense->shape.end() - 2);
  } else if (const auto axes = read_result_member(path, "batch_shape", options)) {
    const auto sides =
        reading(path, [&] { return as_integers<Index>(axes->elements, "batch_shape"); });
    double items = 1;
    for (const Index side : sides) items *= side < 0 ? std::nan("") : side;
    if (!(items <= kMaxIndex)) refuse("{}: its batch_shape is damaged", path);
    batch.axes.assign(sides.begin(), sides.end());
  }
  return batch;
}

}  // namespace maskopt::io
