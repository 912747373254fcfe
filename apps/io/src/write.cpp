#include "maskopt/io/write.hpp"

#include <array>
#include <cstring>
#include <optional>

#include "bytes.hpp"
#include "npy.hpp"
#include "npz.hpp"
#include "stream.hpp"
#include "support.hpp"

namespace maskopt::io {
namespace {

/// A plan has masses, and a mask has none.
using Masses = std::optional<std::span<const double>>;

// Roughly, of two indices as text and of a mass.
constexpr std::size_t kPairBytes = 12;
constexpr std::size_t kMassBytes = 20;

template <class T>
std::string_view bytes_of(std::span<const T> list) {
  return {reinterpret_cast<const char*>(list.data()), list.size_bytes()};
}

NpzMember to_member(const std::string& name, const Array& array) {
  const auto bytes = []<class T>(const Shared<T>& list) { return bytes_of<T>(list); };
  return {name, npy_header(array), std::visit(bytes, array.elements)};
}

void write_archive(const StagedFile& file, std::vector<NpzMember> all, const Members& members) {
  all.push_back({"maskopt_format", npy_header("i8", {}), bytes_of(std::span(&kResultFormat, 1))});
  for (const auto& [name, array] : members) all.push_back(to_member(name, array));
  write_npz(file, all);
}

void print_pairs(Stream& stream, const PatternView& mask, Masses mass, char delimiter,
                 Index first_index) {
  const auto print_some = [&](Offset begin, Offset end, Text& text) {
    Offset row = std::ranges::upper_bound(mask.row_start, begin) - mask.row_start.begin() - 1;
    for (Offset e = begin; e < end; ++row) {
      const std::string start = fmt::format(FMT_COMPILE("{}{}"), row + first_index, delimiter);
      for (; e < std::min(end, mask.row_start[row + 1]); ++e) {
        print(text, FMT_COMPILE("{}{}"), start, mask.columns[e] + first_index);
        if (mass) print(text, FMT_COMPILE("{}{}"), delimiter, (*mass)[e]);
        text.push_back('\n');
      }
    }
  };
  stream.write_records(std::ssize(mask.columns), kPairBytes + (mass ? kMassBytes : 0), print_some);
}

void print_dense(Stream& stream, const PatternView& mask, Masses mass, std::size_t cell_bytes) {
  const auto print_cells = [&](Offset begin, Offset end, Text& text) {
    text.resize((end - begin) * cell_bytes);
    std::memset(text.data(), 0, text.size());
    for (Offset row = begin / mask.cols; row * mask.cols < end; ++row) {
      for (Offset e = mask.row_start[row]; e < mask.row_start[row + 1]; ++e) {
        const Offset cell = row * mask.cols + mask.columns[e];
        if (cell < begin || cell >= end) continue;
        if (mass) {
          std::memcpy(&text[(cell - begin) * cell_bytes], &(*mass)[e], cell_bytes);
        } else {
          text[cell - begin] = 1;
        }
      }
    }
  };
  stream.write_records(Offset{mask.rows} * mask.cols, cell_bytes, print_cells);
}

void write_csr(const StagedFile& file, const PatternView& mask, Masses mass, const Shape& shape,
               Members members) {
  const Offset edges = std::ssize(mask.columns);
  const std::string ones(mass ? 0 : edges, 1);
  const std::array<std::int64_t, 2> sides{mask.rows, mask.cols};
  // SciPy widens the indices to the type of the offsets, so those are narrow whenever they fit.
  const std::vector<Index> narrow_start(mask.row_start.begin(), mask.row_start.end());
  const Shape starts{std::ssize(narrow_start)};
  members["shape"] = borrow({2}, sides);
  members["indptr"] =
      edges <= kMaxIndex ? borrow(starts, narrow_start) : borrow(starts, mask.row_start);
  members["indices"] = borrow({edges}, mask.columns);
  const auto batch = std::span(shape).first(std::max<std::size_t>(shape.size(), 2) - 2);
  if (!batch.empty()) members["batch_shape"] = borrow({std::ssize(batch)}, batch);
  write_archive(file,
                {{"format", npy_header("S3", {}), "csr"},
                 {"_is_array", npy_header("b1", {}), "\1"},
                 {"data", npy_header(mass ? "f8" : "b1", {edges}), mass ? bytes_of(*mass) : ones}},
                members);
}

void check_mask_format(const std::string& path) {
  if (format_of(path) == Format::unknown) {
    refuse("{}: the name must end in {}", path, kKnownExtensions);
  }
}

void write_pairs(const StagedFile& file, const PatternView& mask, Masses mass, const Shape& shape,
                 const Members& members) {
  check_mask_format(file.path());
  const Format format = format_of(file.path());
  if (format == Format::npz) return write_csr(file, mask, mass, shape, members);
  Stream stream(file);
  if (format == Format::npy) {
    const std::size_t cell_bytes = mass ? sizeof(double) : 1;
    file.require_space(static_cast<double>(cell_bytes) * mask.rows * mask.cols);
    stream.write(npy_header(mass ? "f8" : "b1", shape));
    print_dense(stream, mask, mass, cell_bytes);
  } else if (format == Format::matrix_market) {
    stream.write(fmt::format("%%MatrixMarket matrix coordinate {} general\n{} {} {}\n",
                             mass ? "real" : "pattern", mask.rows, mask.cols, mask.columns.size()));
    print_pairs(stream, mask, mass, ' ', 1);
  } else {
    const std::string gap(1, delimiter_of(format));
    stream.write(fmt::format("row{}column{}\n", gap, mass ? gap + "mass" : ""));
    print_pairs(stream, mask, mass, delimiter_of(format), 0);
  }
  stream.close();
}

}  // namespace

void check_mask_path(const std::string& path) {
  check_mask_format(path);
  check_writable(path);
}

void check_trace_path(const std::string& path) {
  if (!is_delimited(format_of(path))) refuse("{}: the name must end in .csv, .tsv or .txt", path);
  check_writable(path);
}

void check_extension(const std::string& path, std::string_view extension) {
  if (path.empty() || lower_case(path).ends_with(extension)) return;
  refuse("{}: the name must end in {}", path, extension);
}

void write_mask(const StagedFile& file, const PatternView& mask, const Shape& shape,
                const Members& members) {
  write_pairs(file, mask, std::nullopt, shape, members);
}

void write_plan(const StagedFile& file, const PatternView& plan, std::span<const double> mass,
                const Shape& shape, const Members& members) {
  write_pairs(file, plan, mass, shape, members);
}

void write_trace(const StagedFile& file, const Trace& trace) {
  const std::string delimiter(1, delimiter_of(format_of(file.path())));
  // Between blanks an empty cell would shift the others.
  const std::string empty = delimiter == " " ? "nan" : "";
  Text text;
  std::vector<std::string> cells{"item", "stage", "seconds"};
  const auto print_cells = [&] {
    print(text, FMT_COMPILE("{}\n"), fmt::to_string(fmt::join(cells, delimiter)));
  };
  cells.insert(cells.end(), trace.columns.begin(), trace.columns.end());
  print_cells();
  for (const Trace::Row& row : trace.rows) {
    cells = {fmt::to_string(row.item), std::string(row.stage), fmt::to_string(row.seconds)};
    for (const double value : row.values) {
      cells.push_back(std::isnan(value) ? empty : fmt::to_string(value));
    }
    print_cells();
  }
  Stream stream(file);
  stream.write({text.data(), text.size()});
  stream.close();
}

void write_result(const StagedFile& file, const Members& members) {
  write_archive(file, {}, members);
}

void write_npy(const StagedFile& file, const Array& array) {
  const NpzMember member = to_member("", array);
  Stream stream(file);
  stream.write(member.header);
  stream.write(member.data);
  stream.close();
}

}  // namespace maskopt::io
