#include "warp.cuh"

namespace maskopt::gpu {
namespace {

struct Merge {
  Walk walk;
  Sums sums;
  LogSums log_sums;
  Blocks blocks;
};

/// The line that a warp adds up, or −1. Where heads are added every line has partial sums.
/// Otherwise a cut line is the work of the warp that has the number of its first piece.
MASKOPT_DEVICE Index line_to_merge(const Walk& walk, const Place& place) {
  const detail::LineCounts& counts = walk.lines.counts;
  if (walk.heads_per_sum > 1) return place.number < counts.lines ? place.number : -1;
  if (place.number >= counts.cut_pieces) return -1;
  const Offset mask = mask_of(walk, place.batch, place.head);
  const Index line = walk.lines.pieces[mask * counts.pieces + place.number].line;
  if (line < 0) return -1;
  return walk.lines.of_line[mask * counts.lines + line].first == place.number ? line : -1;
}

template <class F>
MASKOPT_KERNEL(kWalkThreads, kWalkBlocks)
merge_pieces(const Merge job) {
  const Walk& walk = job.walk;
  const Lanes lanes(walk.lane_bits);
  const Place place(job.blocks);
  const Index line = line_to_merge(walk, place);
  if (line < 0) return;
  const Strip<F> out(job.sums.out, place.batch, place.head, lanes.packet);
  const bool means = job.log_sums.out != nullptr;

  typename F::Values sum{};
  float peak = kLowest;
  float total = 0;
  for (Index k = 0; k < walk.heads_per_sum; ++k) {
    const Index head = place.head * walk.heads_per_sum + k;
    const detail::PieceRange range =
        walk.lines.of_line[mask_of(walk, place.batch, head) * walk.lines.counts.lines + line];
    for (Index p = lanes.group; p < range.count; p += lanes.groups) {
      const Offset partial = partial_of(walk, place.batch, head, range.first + p);
      float weight = 1;
      if (means) {
        const float log_sum = job.log_sums.partial[partial];
        const float top = fmaxf(peak, log_sum);
        const float factor = fast_exp(peak - top);
        weight = fast_exp(log_sum - top);
        total = total * factor + weight;
        multiply(sum, factor);
        peak = top;
      }
      if (!out.is_in_row()) continue;
      const float* const from =
          job.sums.partials + partial * job.sums.pitch + lanes.packet * F::kCount;
      typename F::Values term;
      for (int part = 0; part < F::kParts; ++part) {
        set_part(term, part, load_packet(from + part * kPacketFloats));
      }
      add_scaled(sum, weight, term);
    }
  }

  if (means) {
    const float log_sum = lanes.average(sum, total, peak);
    const Offset head = place.batch * walk.heads + place.head;
    if (lanes.is_first()) job.log_sums.out[head * walk.lines.counts.lines + line] = log_sum;
  } else {
    lanes.sum_over_groups(sum);
  }
  if (lanes.group == 0) out.store(line, sum);
}

}  // namespace

void merge(const Operands& operands, const Walk& walk, const Sums& sums, const LogSums& log_sums,
           Stream stream) {
  const detail::LineCounts& counts = walk.lines.counts;
  const Index warps = walk.heads_per_sum > 1 ? counts.lines : counts.cut_pieces;
  const Merge job{walk, sums, log_sums, {walk.batch, walk.heads / walk.heads_per_sum, warps}};
  launch(operands, job.blocks.grid("merging partial sums", stream), job,
         [](auto format) { return merge_pieces<decltype(format)>; });
}

}  // namespace maskopt::gpu
