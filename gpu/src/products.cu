#include "maskopt/gpu/products.hpp"

#include "warp.cuh"

namespace maskopt::gpu {
namespace {

// These kernels gather one row for each entry, not two, so twice the warps keep as much in flight.
constexpr int kProductBlocks = 2 * kWalkBlocks;

struct Weighted {
  Walk walk;
  Rows values;
  Sums out;
  const float* weights;
  Offset weight_stride;
  bool transposed;
  const Index* origins;
  const Offset* mask_start;
};

struct Sampled {
  Walk walk;
  Rows queries;
  Rows keys;
  float* out;
  Offset entries;
  float scale;
};

/// Which of the lists of numbers on entries belongs to a head.
MASKOPT_DEVICE Offset list_of(const Walk& walk, const Place& place) {
  const Index item = walk.masks_per_item == 0 ? place.batch : 0;
  return item * walk.heads_per_mask.value + place.head % walk.heads_per_mask;
}

template <class F>
MASKOPT_KERNEL(kWalkThreads, kProductBlocks)
multiply_weighted(const Weighted job) {
  const Warp<F> warp(job.walk);
  if (warp.is_idle()) return;
  const Strip<F> values = job.transposed ? warp.row_side(job.values) : warp.column_side(job.values);
  const Offset start = list_of(job.walk, warp) * job.weight_stride +
                       (job.transposed ? job.mask_start[warp.mask] : warp.piece.begin);

  typename F::Values sum{};
  warp.for_entries([&](const Entries& entries) {
    const Packets value = entries.gather(values);
    Few<unsigned, kInFlight> places;
    for (int e = 0; e < kInFlight; ++e) places[e] = entries.position(e);
    if (job.transposed) {
      for (unsigned& place : places.at) place = job.origins[warp.piece.begin + place];
    }
    Floats<kInFlight> weights;
    for (int e = 0; e < kInFlight; ++e) weights[e] = job.weights[start + places[e]];
    for (int e = 0; e < kInFlight; ++e) {
      add_scaled(sum, entries.unless_repeated(e, weights[e]), F::unpack(value[e]));
    }
  });
  warp.store_total(job.out, sum, 1);
}

template <class F>
MASKOPT_KERNEL(kWalkThreads, kProductBlocks)
multiply_sampled(const Sampled job) {
  const Warp<F> warp(job.walk);
  if (warp.is_idle()) return;
  const auto query = warp.row_side(job.queries).values(warp.piece.line);
  const Strip<F> keys = warp.column_side(job.keys);
  float* const out = job.out + (list_of(job.walk, warp) * job.entries + warp.piece.begin);

  warp.for_entries([&](const Entries& entries) {
    const Floats<kInFlight> products = warp.dots(keys, query, entries.gather(keys));
    for (int e = 0; e < kInFlight; ++e) {
      if (warp.packet == 0 && entries.has(e)) out[entries.position(e)] = job.scale * products[e];
    }
  });
}

Weighted lay_out(const WeightedProduct& product, Arena& arena) {
  const Shape& in = product.values.shape;
  const Shape& out = product.out.shape;
  Weighted job{};
  job.walk = product.transposed
                 ? plan_walk(product.mask, Along::columns, product.values.type, in, out)
                 : plan_walk(product.mask, Along::rows, product.values.type, out, in);
  job.out = take_sums(arena, job.walk, in.width);
  return job;
}

}  // namespace

std::size_t weighted_product_bytes(const WeightedProduct& product) {
  Arena counter;
  lay_out(product, counter);
  return counter.used();
}

void weighted_product(const WeightedProduct& product, Memory workspace, Stream stream) {
  const DeviceMask& mask = product.mask;
  if (product.transposed && mask.transpose != Transpose::entries) {
    refuse("a transposed product needs a mask prepared with Transpose::entries");
  }
  if (product.weight_stride < 0) refuse("weight_stride is negative");
  Arena arena(workspace, weighted_product_bytes(product), "the workspace");
  Weighted job = lay_out(product, arena);
  if (job.walk.blocks.count > 0) check_floats(product.weights, mask.entries, "weights");
  const auto shape = [&](bool by_row) {
    return shape_along(mask, by_row ? Along::rows : Along::columns, job.walk,
                       product.values.shape.width);
  };
  Operands operands(product.values.type);
  job.values = operands.input(product.values, shape(product.transposed), "values");
  job.out.out = operands.output(product.out, shape(!product.transposed), "out");
  job.weights = product.weights;
  job.weight_stride = product.weight_stride;
  job.transposed = product.transposed;
  job.origins = mask.origins;
  job.mask_start = mask.mask_start;

  launch(operands, job.walk.blocks.grid("the weighted product", stream), job,
         [](auto format) { return multiply_weighted<decltype(format)>; });
  merge(operands, job.walk, job.out, {}, stream);
}

void sampled_product(const SampledProduct& product, Stream stream) {
  const DeviceMask& mask = product.mask;
  const Shape& shape = product.queries.shape;
  Operands operands(product.queries.type);
  const Walk walk = plan_walk(mask, Along::rows, operands.type(), shape, product.keys.shape);
  if (walk.blocks.count > 0) check_floats(product.out, mask.entries, "out");
  const Sampled job{
      walk,
      operands.input(product.queries, shape_along(mask, Along::rows, walk, shape.width), "queries"),
      operands.input(product.keys, shape_along(mask, Along::columns, walk, shape.width), "keys"),
      product.out,
      mask.entries,
      product.scale};
  launch(operands, walk.blocks.grid("the sampled product", stream), job,
         [](auto format) { return multiply_sampled<decltype(format)>; });
}

}  // namespace maskopt::gpu
