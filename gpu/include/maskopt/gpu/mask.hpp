// A sparse mask, prepared once on the host and then used by any number of calls on the device.
#pragma once

#include <vector>

#include "maskopt/gpu/tensor.hpp"

namespace maskopt::gpu {

/// `batch` × `heads` masks of `rows` × `cols` in host memory, stacked by rows as the solvers return
/// them. With a batch of 1 they serve every batch item of the tensors. Each serves an equal run of
/// consecutive query heads: all of them, those that share a key head, or one.
struct MaskView {
  Index rows = 0;
  Index cols = 0;
  /// Stacked row i holds columns[row_start[i]] up to columns[row_start[i + 1]], in any order.
  const Offset* row_start = nullptr;
  const Index* columns = nullptr;
  /// Every row's number of entries, if `row_start` is null.
  Index width = 0;
  Index batch = 1;
  Index heads = 1;
};

/// How much of the transpose to make. Each step costs four more bytes an entry.
enum class Transpose {
  none,
  pattern,  ///< Enough for attention_backward.
  entries,  ///< Enough for a transposed product with weights too.
};

namespace detail {

/// What one warp does: the entries from `begin` of one line, which is a row or a column.
struct alignas(16) Piece {
  Offset begin = 0;
  Index line = -1;  ///< Negative in padding.
  Index count = 0;
};

struct PieceRange {
  Index first = 0;
  Index count = 0;
};

/// Every mask has `pieces` pieces, of which the first `cut_pieces` are parts of long lines.
struct LineCounts {
  Index lines = 0;
  Index pieces = 0;
  Index cut_pieces = 0;
};

template <template <class> class List>
struct Lines {
  LineCounts counts;
  List<Piece> pieces{};
  List<PieceRange> of_line{};
  /// The other end of each entry.
  List<Index> ends{};
};

template <template <class> class List>
struct MaskLists {
  Index batch = 1;
  Index heads = 1;
  Offset entries = 0;
  Transpose transpose = Transpose::none;
  Lines<List> by_row;
  Lines<List> by_column;
  /// Entry e of `by_column` in mask m is entry mask_start[m] + origins[e] of `by_row`.
  List<Index> origins{};
  List<Offset> mask_start{};
};

template <class T>
using HostList = std::vector<T>;
template <class T>
using DeviceList = const T*;

}  // namespace detail

/// Points into the memory given to Mask::upload. Copy it freely.
using DeviceMask = detail::MaskLists<detail::DeviceList>;

class Mask {
 public:
  /// Takes linear time. Throws std::invalid_argument for an entry that is out of range or repeated.
  explicit Mask(const MaskView& view, Transpose transpose = Transpose::entries);

  [[nodiscard]] std::size_t device_bytes() const;
  /// Waits for the stream. Afterwards any stream may use the copy, and this object may go.
  [[nodiscard]] DeviceMask upload(Memory memory, Stream stream) const;

 private:
  detail::MaskLists<detail::HostList> lists_;
};

}  // namespace maskopt::gpu
