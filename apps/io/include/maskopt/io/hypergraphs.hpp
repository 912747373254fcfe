// The files of `partition` and `stats`. Errors are those of read.hpp and write.hpp.
#pragma once

#include <optional>
#include <string>

#include "maskopt/io/read.hpp"
#include "maskopt/io/staged_file.hpp"

namespace maskopt::io {

struct PartitionLists {
  Index width = 0;
  Shared<Index> edges;  ///< [count, width] by rows.
  Shared<Index> classes;
};

/// A .npz archive has `edges` and `classes`. Other formats hold a table of class and points.
void write_partition(const StagedFile& file, const PartitionLists& lists);

/// The lists of such a file, with only their shapes checked.
PartitionLists read_partition(const std::string& path, const ReadOptions& options = {});

/// `shape` is [batch..., keys]. A .npz archive has `loads` and `histogram`, and .npy the loads.
/// Text holds a table of item, key and load.
void write_loads(const StagedFile& file, std::span<const Index> loads, const Shape& shape,
                 std::span<const Offset> histogram);

/// Masks stacked by rows.
struct MaskBatch {
  Pattern mask;
  Shape axes;  ///< Empty for a single mask, or if the file does not tell.
};

/// A mask or a batch of any shape. `rows`, those of one item, and `cols` complete an edge list,
/// whose shape is otherwise that of its largest indices. They are not checked against the file.
MaskBatch read_mask_batch(const std::string& path, std::optional<Index> rows,
                          std::optional<Index> cols, const ReadOptions& options = {});

}  // namespace maskopt::io
