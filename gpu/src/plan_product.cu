#include "format.cuh"
#include "tile.hpp"

namespace maskopt::gpu {
namespace {

using detail::kStrandMoves;
using detail::kTileStrands;

// The packets of all heads' rows are numbered in one sequence, and a block takes a band of this
// many: one cache line of a row, or the whole rows of several narrow heads.
constexpr int kBand = 8;
constexpr int kTileThreads = kBand * kTileStrands;
constexpr int kTileBlocks = 2;

struct Phase {
  const detail::Tile* tiles;
  Divisor tile_count;
  Rows values;
  Rows out;
  Index rows;
  Index cols;
  Divisor heads;
  Divisor packets_per_row;
  Index packets;
  Index slot_count;
  /// [bands, slot_count, parts of a packet's floats, kBand] packets
  char* slots;
};

template <class F>
struct Board {
  /// First the sum at each strand's end, then the sum that comes into it.
  Packet sums[kTileStrands][F::kParts * kBand];
  unsigned restarts[kTileStrands];
};

/// Replaces the sum at the end of each strand by that which all the earlier strands hand to it.
template <class F>
MASKOPT_DEVICE void carry_between_strands(Board<F>& board) {
  const int column = thread_index();
  if (column >= F::kCount * kBand) return;
  const auto cell = [&](int strand) -> std::uint32_t& {
    return board.sums[strand][column / kPacketFloats].words[column % kPacketFloats];
  };
  float carry = 0;
  MASKOPT_UNROLL
  for (int strand = 0; strand < kTileStrands; ++strand) {
    const float own = from_bits(cell(strand));
    cell(strand) = to_bits(carry);
    carry = board.restarts[strand] != 0 ? own : carry + own;
  }
}

/// A restart selects, for a product with zero would let a NaN through.
template <int kCount>
MASKOPT_DEVICE void advance(Floats<kCount>& sum, const Floats<kCount>& term, bool restart) {
  for (int i = 0; i < kCount; ++i) sum[i] = restart ? term[i] : sum[i] + term[i];
}

template <class F>
MASKOPT_KERNEL(kTileThreads, kTileBlocks)
run_tiles(const Phase job) {
  const int lane = thread_index() % kBand;
  const int number = thread_index() / kBand;
  const Index block = block_index();
  const int band = block / job.tile_count;
  const detail::Tile& tile = job.tiles[block % job.tile_count];
  const detail::Strand strand = tile.strands[number];
  const unsigned restarts = tile.restarts[number];

  // Lanes past the last packet are put past the end of the first row.
  const Index packet = band * kBand + lane;
  const Index matrix = packet < job.packets ? packet / job.packets_per_row : 0;
  const Index column =
      packet < job.packets ? packet % job.packets_per_row : job.packets_per_row.value;
  const Strip<F> values(job.values, matrix / job.heads, matrix % job.heads, column);
  const Strip<F> out(job.out, matrix / job.heads, matrix % job.heads, column);
  constexpr unsigned kPartBytes = kBand * sizeof(Packet);
  Ladder slots{job.slots, F::kParts * kPartBytes};
  if (job.slot_count > 0) {
    slots.first += Offset{band} * job.slot_count * slots.step + lane * sizeof(Packet);
  }

  // One instruction loads from either place, since two into the same registers would have to wait
  // for each other. So every load is under way before the first is unpacked.
  Few<Few<Packet, F::kParts>, kStrandMoves> loaded{};
  MASKOPT_UNROLL
  for (int m = 0; m < kStrandMoves; ++m) {
    const Index source = strand.sources[m];
    const bool is_sum = source >= job.cols;
    const Ladder ladder{is_sum ? slots.first : values.first, is_sum ? slots.step : values.step};
    if (source < 0) continue;
    const char* const from = ladder.at(is_sum ? source - job.cols : source);
    loaded[m][0] = F::kWhole || is_sum ? load_packet(from) : values.load(source);
    for (int part = 1; part < F::kParts; ++part) {
      if (is_sum) loaded[m][part] = load_packet(from + part * kPartBytes);
    }
  }
  Few<typename F::Values, kStrandMoves> terms;
  typename F::Values sum{};
  MASKOPT_UNROLL
  for (int m = 0; m < kStrandMoves; ++m) {
    terms[m] = F::unpack(loaded[m][0]);
    if (strand.sources[m] >= job.cols) {
      for (int part = 0; part < F::kParts; ++part) set_part(terms[m], part, loaded[m][part]);
    }
    advance(sum, terms[m], (restarts >> m & 1) != 0);
  }

  auto& board = shared_memory<Board<F>>();
  for (int part = 0; part < F::kParts; ++part) {
    board.sums[number][part * kBand + lane] = part_of(sum, part);
  }
  if (lane == 0) board.restarts[number] = restarts;
  block_barrier();
  carry_between_strands(board);
  block_barrier();
  for (int part = 0; part < F::kParts; ++part) {
    set_part(sum, part, board.sums[number][part * kBand + lane]);
  }

  MASKOPT_UNROLL
  for (int m = 0; m < kStrandMoves; ++m) {
    advance(sum, terms[m], (restarts >> m & 1) != 0);
    const Index target = strand.targets[m];
    if (target >= job.rows) {
      for (int part = 0; part < F::kParts; ++part) {
        store_packet(slots.at(target - job.rows) + part * kPartBytes, part_of(sum, part));
      }
    } else if (target >= 0) {
      out.store(target, sum);
    }
  }
}

Phase lay_out(const DevicePlan& plan, const ConstTensor& values, Arena& arena) {
  const Shape& shape = values.shape;
  const int count = packet_count(values.type);
  Phase job{};
  job.tiles = plan.tiles;
  job.rows = plan.sizes.rows;
  job.cols = plan.sizes.cols;
  job.heads = Divisor(shape.heads);
  job.packets_per_row = Divisor(static_cast<Index>(divide_up(shape.width, count)));
  job.packets =
      checked_product(checked_product(shape.batch, shape.heads), job.packets_per_row.value);
  job.slot_count = plan.sizes.slots;
  const Index lanes = checked_product(divide_up(job.packets, kBand), kBand);
  job.slots =
      arena.take<char>(Offset{checked_product(lanes, count * sizeof(float))} * job.slot_count);
  return job;
}

}  // namespace

std::size_t plan_product_bytes(const DevicePlan& plan, const ConstTensor& values) {
  Arena counter;
  lay_out(plan, values, counter);
  return counter.used();
}

void plan_product(const DevicePlan& plan, const ConstTensor& values, const Tensor& out,
                  Memory workspace, Stream stream) {
  Arena arena(workspace, plan_product_bytes(plan, values), "the workspace");
  Phase job = lay_out(plan, values, arena);
  const Shape& shape = values.shape;
  Operands operands(values.type);
  job.values = operands.input(values, {shape.batch, shape.heads, job.cols, shape.width}, "values");
  job.out = operands.output(out, {shape.batch, shape.heads, job.rows, shape.width}, "out");
  const Offset bands = divide_up(job.packets, kBand);
  for (const Index tiles : plan.sizes.phase_tiles) checked_product(bands, tiles);

  for (const Index tiles : plan.sizes.phase_tiles) {
    job.tile_count = Divisor(tiles);
    const Grid grid{"the plan's product", static_cast<unsigned>(bands * tiles), kTileThreads,
                    stream};
    launch(operands, grid, job, [](auto format) { return run_tiles<decltype(format)>; });
    job.tiles += tiles;
  }
}

}  // namespace maskopt::gpu
