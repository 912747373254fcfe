#include "maskopt/gpu/mask.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "arguments.hpp"

namespace maskopt::gpu {
namespace {

using detail::HostList;
using detail::Piece;

// A longer line is cut, or its warp would still be running when all the others had finished.
constexpr Index kLongestPiece = 256;
// Lines whose lengths round up to the same multiple of this take about as long.
constexpr Index kLengthStep = 32;
// With these, the pieces and the entries of one mask can be numbered by an Index.
constexpr Index kMostLines = 1 << 30;
constexpr Offset kMostEntries = (Offset{1} << 31) - 1;

std::vector<Offset> checked_row_starts(const MaskView& view) {
  if (view.rows < 0 || view.cols < 0 || view.width < 0) refuse("the mask has a negative size");
  if (view.rows > kMostLines || view.cols > kMostLines) refuse("the mask has a side above 2^30");
  const Offset masks = checked_product(view.batch, view.heads);
  checked_product(masks, view.cols);
  std::vector<Offset> start(Offset{checked_product(masks, view.rows)} + 1);
  for (Offset i = 0; i < std::ssize(start); ++i) {
    start[i] = view.row_start != nullptr ? view.row_start[i] : i * view.width;
  }
  if (start[0] != 0 || !std::ranges::is_sorted(start)) {
    refuse("the mask's row_start does not rise from 0");
  }
  for (Offset m = 0; m < masks; ++m) {
    if (start[(m + 1) * view.rows] - start[m * view.rows] > kMostEntries) {
      refuse("mask " + std::to_string(m) + " has 2^31 entries or more");
    }
  }
  if (start.back() > 0 && view.columns == nullptr) refuse("the mask's columns are null");
  return start;
}

void check_columns(const MaskView& view, std::span<const Offset> row_start) {
  std::vector<Index> last_row(view.cols, -1);
  for (Index i = 0; i + 1 < std::ssize(row_start); ++i) {
    for (Offset e = row_start[i]; e < row_start[i + 1]; ++e) {
      const Index j = view.columns[e];
      const bool outside = j < 0 || j >= view.cols;
      if (outside || last_row[j] == i) {
        refuse("row " + std::to_string(i) + " of the mask has column " + std::to_string(j) +
               (outside ? ", which is out of range" : " twice"));
      }
      last_row[j] = i;
    }
  }
}

Index pieces_of(Offset length) {
  return static_cast<Index>(std::max<Offset>(1, divide_up(length, kLongestPiece)));
}

detail::LineCounts count_pieces(std::span<const Offset> start, Index masks, Index lines) {
  Index most_cut = 0;
  Index most_whole = 0;
  for (Offset m = 0; m < masks; ++m) {
    Index cut = 0;
    Index whole = 0;
    for (Offset i = m * lines; i < (m + 1) * lines; ++i) {
      const Index pieces = pieces_of(start[i + 1] - start[i]);
      (pieces > 1 ? cut : whole) += pieces;
    }
    most_cut = std::max(most_cut, cut);
    most_whole = std::max(most_whole, whole);
  }
  return {lines, most_cut + most_whole, most_cut};
}

/// Long lines come first, so that a block's warps finish together and the last blocks are short.
/// Lines of like length keep their order, and with it whatever locality the mask has.
void cut_into_pieces(std::span<const Offset> start, Index masks, Index lines,
                     detail::Lines<HostList>& side) {
  side.counts = count_pieces(start, masks, lines);
  side.pieces.resize(Offset{masks} * side.counts.pieces);
  side.of_line.resize(Offset{masks} * lines);
  for (Offset m = 0; m < masks; ++m) {
    Index next = 0;
    const auto add = [&](Index line) {
      const Offset begin = start[m * lines + line];
      const Offset length = start[m * lines + line + 1] - begin;
      const Index pieces = pieces_of(length);
      side.of_line[m * lines + line] = {next, pieces};
      for (Index p = 0; p < pieces; ++p) {
        const Offset from = length * p / pieces;
        const auto count = static_cast<Index>(length * (p + 1) / pieces - from);
        side.pieces[m * side.counts.pieces + next++] = Piece{begin + from, line, count};
      }
    };
    std::array<std::vector<Index>, kLongestPiece / kLengthStep + 1> longest_first;
    for (Index line = 0; line < lines; ++line) {
      const Offset length = start[m * lines + line + 1] - start[m * lines + line];
      if (length > kLongestPiece) {
        add(line);
      } else {
        longest_first[(kLongestPiece - length) / kLengthStep].push_back(line);
      }
    }
    next = side.counts.cut_pieces;
    for (const std::vector<Index>& alike : longest_first) std::ranges::for_each(alike, add);
  }
}

void add_transpose(const MaskView& view, std::span<const Offset> row_start,
                   detail::MaskLists<HostList>& lists) {
  const Index masks = view.batch * view.heads;
  const bool with_origins = lists.transpose == Transpose::entries;
  for (Offset m = 0; m <= masks; ++m) lists.mask_start.push_back(row_start[m * view.rows]);
  std::vector<Offset> column_start(Offset{masks} * view.cols + 1);
  for (Offset m = 0; m < masks; ++m) {
    for (Offset e = lists.mask_start[m]; e < lists.mask_start[m + 1]; ++e) {
      ++column_start[m * view.cols + view.columns[e] + 1];
    }
  }
  std::partial_sum(column_start.begin(), column_start.end(), column_start.begin());
  cut_into_pieces(column_start, masks, view.cols, lists.by_column);

  lists.by_column.ends.resize(lists.entries);
  if (with_origins) lists.origins.resize(lists.entries);
  for (Offset m = 0; m < masks; ++m) {
    for (Index i = 0; i < view.rows; ++i) {
      for (Offset e = row_start[m * view.rows + i]; e < row_start[m * view.rows + i + 1]; ++e) {
        const Offset place = column_start[m * view.cols + view.columns[e]]++;
        lists.by_column.ends[place] = i;
        if (with_origins) lists.origins[place] = static_cast<Index>(e - lists.mask_start[m]);
      }
    }
  }
}

DeviceMask lay_out(const detail::MaskLists<HostList>& lists, Arena& arena, Stream stream) {
  const auto lines = [&](const detail::Lines<HostList>& side) {
    return detail::Lines<detail::DeviceList>{side.counts, arena.upload(side.pieces, stream),
                                             arena.upload(side.of_line, stream),
                                             arena.upload(side.ends, stream)};
  };
  return {lists.batch,
          lists.heads,
          lists.entries,
          lists.transpose,
          lines(lists.by_row),
          lines(lists.by_column),
          arena.upload(lists.origins, stream),
          arena.upload(lists.mask_start, stream)};
}

}  // namespace

Mask::Mask(const MaskView& view, Transpose transpose) {
  const std::vector<Offset> row_start = checked_row_starts(view);
  check_columns(view, row_start);
  lists_.batch = view.batch;
  lists_.heads = view.heads;
  lists_.entries = row_start.back();
  lists_.transpose = transpose;
  lists_.by_row.ends.assign(view.columns, view.columns + lists_.entries);
  cut_into_pieces(row_start, view.batch * view.heads, view.rows, lists_.by_row);
  lists_.by_column.counts.lines = view.cols;
  if (transpose != Transpose::none) add_transpose(view, row_start, lists_);
}

std::size_t Mask::device_bytes() const {
  Arena counter;
  lay_out(lists_, counter, nullptr);
  return counter.used();
}

DeviceMask Mask::upload(Memory memory, Stream stream) const {
  Arena arena(memory, device_bytes(), "the mask's memory");
  return lay_out(lists_, arena, stream);
}

}  // namespace maskopt::gpu
