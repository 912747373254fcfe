#include "bytes.hpp"
#include "npy.hpp"
#include "sparse.hpp"

namespace maskopt::io {
namespace {

/// What all of SciPy's formats hold.
struct Common {
  const NpzReader& archive;
  Index rows = 0;
  Index cols = 0;
  Array data;
};

Shared<Index> read_indices(const NpzReader& archive, const char* name, std::size_t count) {
  Shared<Index> indices = as_integers<Index>(archive.array(name).elements, name);
  if (indices.size() == count) return indices;
  refuse("is damaged: '{}' has {} entries, but its values need {}", name, indices.size(), count);
}

void check_range(std::span<const Index> indices, Index side) {
  for (const Index index : indices) {
    if (index < 0 || index >= side) {
      refuse("is damaged: index {} is out of range for a side of {}", index, side);
    }
  }
}

/// As in SciPy, entries past the end of the last line are spare room.
SparseMatrix read_compressed(const Common& file, Index lines, Index side, std::size_t entries) {
  const Shared<Offset> start = as_integers<Offset>(file.archive.array("indptr").elements, "indptr");
  if (start.size() != static_cast<std::size_t>(lines) + 1 || start.front() != 0 ||
      start.back() > static_cast<Offset>(entries) || !std::is_sorted(start.begin(), start.end())) {
    refuse("is damaged: 'indptr' does not fit its shape and its {} entries", entries);
  }
  const Shared<Index> all = read_indices(file.archive, "indices", entries);
  const Shared<Index> indices = all.slice(0, start.back());
  check_range(indices, side);
  return {lines, side, start, indices};
}

template <class T>
SparseMatrix from_csr(const Common& file, const Shared<T>& values) {
  SparseMatrix matrix = read_compressed(file, file.rows, file.cols, values.size());
  matrix.values = values.slice(0, matrix.columns.size());
  return matrix;
}

template <class T>
SparseMatrix from_csc(const Common& file, const Shared<T>& values) {
  const SparseMatrix by_column = read_compressed(file, file.cols, file.rows, values.size());
  return compress<T>(file.rows, file.cols, [&](const auto& emit) {
    for (Index column = 0; column < file.cols; ++column) {
      for (Offset at = by_column.row_start[column]; at < by_column.row_start[column + 1]; ++at) {
        emit(by_column.columns[at], column, values[at]);
      }
    }
  });
}

template <class T>
SparseMatrix from_coo(const Common& file, const Shared<T>& values) {
  Shared<Index> row;
  Shared<Index> column;
  if (file.archive.has("coords")) {
    const Shared<Index> both = read_indices(file.archive, "coords", 2 * values.size());
    row = both.slice(0, values.size());
    column = both.slice(values.size(), values.size());
  } else {
    row = read_indices(file.archive, "row", values.size());
    column = read_indices(file.archive, "col", values.size());
  }
  check_range(row, file.rows);
  check_range(column, file.cols);
  return compress<T>(file.rows, file.cols, [&](const auto& emit) {
    for (std::size_t at = 0; at < values.size(); ++at) emit(row[at], column[at], values[at]);
  });
}

template <class T>
SparseMatrix from_bsr(const Common& file, const Shared<T>& values) {
  const Shape& shape = file.data.shape;
  if (shape.size() != 3 || std::min(shape[1], shape[2]) < 1 || file.rows % shape[1] != 0 ||
      file.cols % shape[2] != 0) {
    refuse("is damaged: its blocks do not tile its shape");
  }
  const Offset height = shape[1];
  const Offset width = shape[2];
  const SparseMatrix blocks = read_compressed(file, static_cast<Index>(file.rows / height),
                                              static_cast<Index>(file.cols / width), shape[0]);
  return compress<T>(file.rows, file.cols, [&](const auto& emit) {
    for (Index row = 0; row < file.rows; ++row) {
      const Offset band = row / height;
      for (Offset at = blocks.row_start[band]; at < blocks.row_start[band + 1]; ++at) {
        for (Offset j = 0; j < width; ++j) {
          emit(row, static_cast<Index>(blocks.columns[at] * width + j),
               values[(at * height + row % height) * width + j]);
        }
      }
    }
  });
}

/// As in SciPy's own conversions, a zero on a stored diagonal is padding and not an entry.
template <class T>
SparseMatrix from_dia(const Common& file, const Shared<T>& values) {
  const Shape& shape = file.data.shape;
  if (shape.size() != 2) refuse("is damaged: its diagonals are not a matrix");
  const Shared<Index> offsets = read_indices(file.archive, "offsets", shape[0]);
  return compress<T>(file.rows, file.cols, [&](const auto& emit) {
    for (Offset diagonal = 0; diagonal < shape[0]; ++diagonal) {
      for (Index column = 0; column < std::min<Offset>(shape[1], file.cols); ++column) {
        const Offset row = Offset{column} - offsets[diagonal];
        const T value = values[diagonal * shape[1] + column];
        if (row >= 0 && row < file.rows && value != 0) emit(row, column, value);
      }
    }
  });
}

}  // namespace

SparseMatrix read_scipy_sparse(const NpzReader& archive) {
  const std::string format = parse_npy_string(archive.bytes("format"));
  const Shared<double> sides = as_doubles(archive.array("shape").elements);
  if (sides.size() != 2) {
    refuse("is a sparse array with {} axes, but a sparse file must have 2", sides.size());
  }
  check_sides(sides[0], sides[1]);
  const Common file{archive, static_cast<Index>(sides[0]), static_cast<Index>(sides[1]),
                    archive.array("data")};
  const auto convert = [&](const auto& values) {
    if (format == "csr") return from_csr(file, values);
    if (format == "csc") return from_csc(file, values);
    if (format == "coo") return from_coo(file, values);
    if (format == "bsr") return from_bsr(file, values);
    if (format == "dia") return from_dia(file, values);
    refuse("has the unknown sparse format '{}'; save it as CSR", excerpt(format));
  };
  return std::visit(convert, file.data.elements);
}

}  // namespace maskopt::io
