// One warp's share of a walk. Its lanes form groups, each of which holds one row of a tensor, a
// packet a lane. One or more groups form a team, and take the entries of its piece in turn.
//
// Whatever decides a branch around `exchange` is the same in all 32 lanes: the sizes of groups and
// teams, and the warp's longest piece. A group that has run out of entries repeats the last one
// with a weight of 0, which touches no row outside the mask.
#pragma once

#include "format.cuh"
#include "walk.hpp"

namespace maskopt::gpu {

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
    return first + e * step < last ? first + e * step : last;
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
  int last;
  Few<Index, kInFlight> ends;
};

class Lanes {
 public:
  MASKOPT_DEVICE Lanes(int lane_bits, int team_bits)
      : size(1 << lane_bits),
        team(1 << team_bits),
        groups(team >> lane_bits),
        packet(thread_index() & (size - 1)),
        group((thread_index() & (team - 1)) >> lane_bits) {}

  [[nodiscard]] MASKOPT_DEVICE bool is_first() const { return packet == 0 && group == 0; }

  /// Adds up the group's terms from Factor::dot.
  template <class F, int kCount>
  MASKOPT_DEVICE void finish_dots(Floats<kCount>& values) const {
    MASKOPT_UNROLL
    for (int distance = Factor<F>::kLanesAdded; distance < kWarp; distance *= 2) {
      if (distance < size) add_other(values, distance);
    }
  }
  template <int kCount>
  MASKOPT_DEVICE void sum_over_groups(Floats<kCount>& values) const {
    for (int distance = size; distance < team; distance *= 2) add_other(values, distance);
  }
  /// Over the groups of `lanes` neighbouring lanes.
  [[nodiscard]] MASKOPT_DEVICE float max_over(int lanes, float value) const {
    for (int distance = size; distance < lanes; distance *= 2) {
      float other[] = {value};
      exchange(other, distance);
      value = fmaxf(value, other[0]);
    }
    return value;
  }

  /// The dot products of a row with those in flight, in every lane of the group.
  template <class F>
  [[nodiscard]] MASKOPT_DEVICE Floats<kInFlight> dots(const Factor<F>& row,
                                                      const Packets& others) const {
    Floats<kInFlight> products;
    for (int e = 0; e < kInFlight; ++e) products[e] = row.dot(others[e]);
    finish_dots<F>(products);
    return products;
  }

  /// Turns the groups' weighted sums into one mean. Returns the log of all their weights.
  template <int kCount>
  MASKOPT_DEVICE float average(Floats<kCount>& sum, float weight, float peak) const {
    const float top = max_over(team, peak);
    const float factor = fast_exp(peak - top);
    Floats<1> total{{weight * factor}};
    multiply(sum, factor);
    sum_over_groups(total);
    sum_over_groups(sum);
    multiply(sum, total[0] == 0 ? 0 : 1 / total[0]);
    return top + logf(total[0]);
  }

  int size;
  int team;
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

/// Which head a team serves, and which of that head's teams it is.
struct Place {
  MASKOPT_DEVICE Place(const Blocks& blocks, int team_bits, Index block = block_index())
      : batch(block / blocks.blocks_per_head / blocks.heads),
        head(block / blocks.blocks_per_head % blocks.heads),
        number(block % blocks.blocks_per_head * (kWalkThreads >> team_bits) +
               (thread_index() >> team_bits)) {}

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
      : Lanes(F::kLaneBits < 0 ? walk.lane_bits : F::kLaneBits, walk.team_bits),
        Place(walk.blocks, walk.team_bits),
        mask(mask_of(walk, batch, head)),
        walk_(walk) {
    const Index pieces = walk.lines.counts.pieces;
    if (number < pieces) piece = walk.lines.pieces[mask * pieces + number];
    // An idle team keeps step with the others, on line 0.
    is_idle_ = piece.line < 0;
    if (is_idle_) piece.line = 0;
  }

  /// Whether this lane writes what there is only one of for the piece.
  [[nodiscard]] MASKOPT_DEVICE bool leads() const { return is_first() && !is_idle_; }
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
    const auto longest = static_cast<int>(max_over(kWarp, static_cast<float>(piece.count)));
    if (longest == 0) return;
    const Index* ends = walk_.lines.ends + piece.begin;
    const int last = piece.count > 0 ? piece.count - 1 : 0;
    keep_in_registers(ends);
    const auto fetch = [&](int done) {
      Entries entries{done + group, groups, piece.count, last, {}};
      for (int e = 0; e < kInFlight; ++e) entries.ends[e] = ends[entries.position(e)];
      return entries;
    };
    Entries next = fetch(0);
    for (int done = 0; done < longest;) {
      const Entries entries = next;
      done += kInFlight * groups;
      next = fetch(done);
      visit(entries);
    }
  }

  /// Writes a sum that every group of the team holds, or zeros for an empty piece, whatever it
  /// read. The place is found again, which frees its registers for the loop over entries.
  MASKOPT_DEVICE void store(const Sums& sums, typename F::Values sum) const {
    if (piece.count == 0) sum = {};
    const Place place(walk_.blocks, walk_.team_bits);
    const bool whole = place.number >= walk_.partial_pieces;
    const Strip<F> out(sums.out, place.batch, whole ? place.head : 0, packet);
    if (is_idle_ || group != 0 || !out.is_in_row()) return;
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
  bool is_idle_;
};

/// A format whose rows fill exactly 2^kBits lanes, which spares each entry some tests.
template <class F, int kBits>
struct Filling : F {
  static constexpr int kLaneBits = kBits;
};

/// Starts a kernel that walks. Rows of 128 and of 256 bytes have code of their own.
template <class Arguments, class Choose>
void launch_walk(const Operands& operands, const Walk& walk, const char* name, Stream stream,
                 const Arguments& arguments, Choose choose) {
  launch(operands, walk.blocks.grid(name, stream), arguments, [&](auto format) {
    using F = decltype(format);
    if constexpr (F::kWhole) {
      if (walk.fills_lanes && walk.lane_bits == 3) return choose(Filling<F, 3>{});
      if (walk.fills_lanes && walk.lane_bits == 4) return choose(Filling<F, 4>{});
    }
    return choose(format);
  });
}

}  // namespace maskopt::gpu
