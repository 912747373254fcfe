// One warp's share of a walk. Its lanes form groups. A group holds one row of a tensor, a packet a
// lane, and the groups take the entries of the piece in turn.
//
// Whatever decides a branch around `exchange` is the same in all 32 lanes: the piece, and the size
// of a group. A group that has run out of entries repeats the last one with a weight of 0, which
// touches no row outside the mask.
#pragma once

#include "format.cuh"
#include "walk.hpp"

namespace maskopt::gpu {

// Entries that a group gathers before it uses the first. With two rows for each, a warp has 4 KB
// in flight, and sixteen warps cover the latency of the second-level cache several times over.
constexpr int kInFlight = 4;
constexpr int kWalkBlocks = 4;
// A running maximum starts here, since −inf less itself is not a number.
constexpr float kLowest = -3.4028234e38F;

using Packets = Few<Packet, kInFlight>;

/// The entries that a group has in flight.
struct Entries {
  [[nodiscard]] MASKOPT_DEVICE bool has(int e) const { return first + e * step < count; }
  /// A branch in its place would draw the gathers into it, one after another.
  [[nodiscard]] MASKOPT_DEVICE float unless_repeated(int e, float weight) const {
    return has(e) ? weight : 0;
  }
  /// The position in the piece. Past its end, that of its last entry.
  [[nodiscard]] MASKOPT_DEVICE unsigned position(int e) const {
    return has(e) ? first + e * step : count - 1;
  }

  template <class F>
  [[nodiscard]] MASKOPT_DEVICE Packets gather(const Strip<F>& strip) const {
    Packets packets;
    MASKOPT_UNROLL
    for (int e = 0; e < kInFlight; ++e) packets[e] = strip.load(ends[e]);
    return packets;
  }

  int first;
  int step;
  int count;
  Few<Index, kInFlight> ends;
};

class Lanes {
 public:
  MASKOPT_DEVICE explicit Lanes(int lane_bits)
      : size(1 << lane_bits),
        groups(kWarp >> lane_bits),
        packet(thread_index() & (size - 1)),
        group((thread_index() % kWarp) >> lane_bits) {}

  [[nodiscard]] MASKOPT_DEVICE bool is_first() const { return packet == 0 && group == 0; }

  template <int kCount>
  MASKOPT_DEVICE void sum_within_group(Floats<kCount>& values) const {
    MASKOPT_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2) {
      if (distance < size) add_other(values, distance);
    }
  }
  template <int kCount>
  MASKOPT_DEVICE void sum_over_groups(Floats<kCount>& values) const {
    for (int distance = size; distance < kWarp; distance *= 2) add_other(values, distance);
  }
  [[nodiscard]] MASKOPT_DEVICE float max_over_groups(float value) const {
    for (int distance = size; distance < kWarp; distance *= 2) {
      float other[] = {value};
      exchange(other, distance);
      value = fmaxf(value, other[0]);
    }
    return value;
  }

  /// The dot products of a row with those in flight, in every lane of the group.
  template <class F>
  [[nodiscard]] MASKOPT_DEVICE Floats<kInFlight> dots(const Strip<F>& strip,
                                                      const typename F::Values& row,
                                                      const Packets& others) const {
    Floats<kInFlight> products;
    for (int e = 0; e < kInFlight; ++e) products[e] = strip.dot(row, others[e]);
    sum_within_group(products);
    return products;
  }

  /// Turns the groups' weighted sums into one mean. Returns the log of all their weights.
  template <int kCount>
  MASKOPT_DEVICE float average(Floats<kCount>& sum, float weight, float peak) const {
    const float top = max_over_groups(peak);
    const float factor = fast_exp(peak - top);
    Floats<1> total{{weight * factor}};
    multiply(sum, factor);
    sum_over_groups(total);
    sum_over_groups(sum);
    multiply(sum, total[0] == 0 ? 0 : 1 / total[0]);
    return top + logf(total[0]);
  }

  int size;
  int groups;
  int packet;
  int group;

 private:
  template <int kCount>
  static MASKOPT_DEVICE void add_other(Floats<kCount>& values, int distance) {
    Floats<kCount> other = values;
    exchange(other.at, distance);
    for (int i = 0; i < kCount; ++i) values[i] += other[i];
  }
};

/// Which head a warp serves, and which of that head's warps it is.
struct Place {
  MASKOPT_DEVICE explicit Place(const Blocks& blocks, Index block = block_index())
      : batch(block / blocks.blocks_per_head / blocks.heads),
        head(block / blocks.blocks_per_head % blocks.heads),
        number(block % blocks.blocks_per_head * kWalkWarps + thread_index() / kWarp) {}

  Index batch;
  Index head;
  Index number;
};

MASKOPT_DEVICE Offset mask_of(const Walk& walk, Index batch, Index head) {
  return batch * walk.masks_per_item + head / walk.heads_per_mask;
}

/// The position of a piece among the partial sums.
MASKOPT_DEVICE Offset partial_of(const Walk& walk, Index batch, Index head, Index piece) {
  return static_cast<unsigned>((batch * walk.heads + head) * walk.partial_pieces + piece);
}

template <class F>
class Warp : public Lanes, public Place {
 public:
  MASKOPT_DEVICE explicit Warp(const Walk& walk)
      : Lanes(walk.lane_bits), Place(walk.blocks), mask(mask_of(walk, batch, head)), walk_(walk) {
    const Index pieces = walk.lines.counts.pieces;
    if (number < pieces) piece = walk.lines.pieces[mask * pieces + number];
  }

  [[nodiscard]] MASKOPT_DEVICE bool is_idle() const { return piece.line < 0; }
  [[nodiscard]] MASKOPT_DEVICE bool is_partial() const { return number < walk_.partial_pieces; }
  [[nodiscard]] MASKOPT_DEVICE Offset partial() const {
    return partial_of(walk_, batch, head, number);
  }
  [[nodiscard]] MASKOPT_DEVICE bool begins_line() const {
    const Offset line = mask * walk_.lines.counts.lines + piece.line;
    return !is_partial() || walk_.lines.of_line[line].first == number;
  }
  /// Where this head begins in a contiguous [batch, heads, rows].
  [[nodiscard]] MASKOPT_DEVICE Offset head_start(Index rows) const {
    return Offset{batch * walk_.heads + head} * rows;
  }

  /// For a tensor with a row for each row of the mask, and for one with a row for each column.
  [[nodiscard]] MASKOPT_DEVICE Strip<F> row_side(const Rows& rows) const {
    return Strip<F>(rows, batch, head, packet);
  }
  [[nodiscard]] MASKOPT_DEVICE Strip<F> column_side(const Rows& rows) const {
    return Strip<F>(rows, batch, head / walk_.heads_per_key, packet);
  }

  /// Calls visit(entries) until the piece is done. The ends of the next entries are fetched
  /// meanwhile, so that no gather waits for its index.
  template <class Visit>
  MASKOPT_DEVICE void for_entries(Visit visit) const {
    if (piece.count == 0) return;
    const Index* ends = walk_.lines.ends + piece.begin;
    keep_in_registers(ends);
    const auto fetch = [&](int done) {
      Entries entries{done + group, groups, piece.count, {}};
      for (int e = 0; e < kInFlight; ++e) entries.ends[e] = ends[entries.position(e)];
      return entries;
    };
    Entries next = fetch(0);
    for (int done = 0; done < piece.count;) {
      const Entries entries = next;
      done += kInFlight * groups;
      next = fetch(done);
      visit(entries);
    }
  }

  /// Writes a sum that every group holds. The place is found again, which frees its registers for
  /// the loop over entries.
  MASKOPT_DEVICE void store(const Sums& sums, const typename F::Values& sum) const {
    const Place place(walk_.blocks);
    const bool whole = place.number >= walk_.partial_pieces;
    const Strip<F> out(sums.out, place.batch, whole ? place.head : 0, packet);
    if (group != 0 || !out.is_in_row()) return;
    if (whole) return out.store(piece.line, sum);
    const Offset partial = partial_of(walk_, place.batch, place.head, place.number);
    float* const to = sums.partials + partial * sums.pitch + packet * F::kCount;
    for (int part = 0; part < F::kParts; ++part) {
      store_packet(to + part * kPacketFloats, part_of(sum, part));
    }
  }
  MASKOPT_DEVICE void store_total(const Sums& sums, typename F::Values sum, float factor) const {
    sum_over_groups(sum);
    multiply(sum, factor);
    store(sums, sum);
  }

  Offset mask;
  detail::Piece piece;

 private:
  const Walk& walk_;
};

}  // namespace maskopt::gpu
