#include "maskopt/gpu/attention.hpp"

#include "warp.cuh"

namespace maskopt::gpu {
namespace {

// The backward pass works on this many of the entries in flight at a time. More would spill.
constexpr int kUnpacked = 2;
// The pass by columns keeps two sums, which need a few more registers than four blocks would leave.
constexpr int kKeyBlocks = 3;

struct Inputs {
  Rows queries;
  Rows keys;
  Rows values;
  float scale;
};

struct Forward {
  Walk walk;
  Inputs in;
  Sums out;
  LogSums log_sums;
};

/// What the pass by columns needs to know of a query, in one load.
struct alignas(8) QueryNote {
  float log_sum;
  /// out · its gradient, which is the weighted mean of the gradients of the row's weights.
  float mean_slope;
};

struct Backward {
  Walk by_row;
  Walk by_column;
  Inputs in;
  Rows out;
  Rows out_gradient;
  const float* log_sums;
  QueryNote* notes;
  Sums query_gradient;
  Sums key_gradient;
  Sums value_gradient;
};

/// Each group keeps a softmax of its own entries, relative to the highest score so far.
template <class F>
MASKOPT_KERNEL(kWalkThreads, kWalkBlocks)
attend(const Forward job) {
  const Warp<F> warp(job.walk);
  if (warp.is_idle()) return;
  const auto query = warp.row_side(job.in.queries).values(warp.piece.line);
  const Strip<F> keys = warp.column_side(job.in.keys);
  const Strip<F> values = warp.column_side(job.in.values);

  typename F::Values sum{};
  float peak = kLowest;
  float total = 0;
  warp.for_entries([&](const Entries& entries) {
    const Packets key = entries.gather(keys);
    const Packets value = entries.gather(values);
    Floats<kInFlight> scores = warp.dots(keys, query, key);
    float top = peak;
    for (int e = 0; e < kInFlight; ++e) {
      scores[e] = rounded_product(scores[e], job.in.scale);
      top = fmaxf(top, scores[e]);
    }
    const float factor = fast_exp(peak - top);
    peak = top;
    total *= factor;
    multiply(sum, factor);
    for (int e = 0; e < kInFlight; ++e) {
      const float weight = entries.unless_repeated(e, fast_exp(scores[e] - top));
      total += weight;
      add_scaled(sum, weight, F::unpack(value[e]));
    }
  });

  const float log_sum = warp.average(sum, total, peak);
  warp.store(job.out, sum);
  if (!warp.is_first()) return;
  if (warp.is_partial()) {
    job.log_sums.partial[warp.partial()] = log_sum;
  } else {
    job.log_sums.out[warp.head_start(job.walk.lines.counts.lines) + warp.piece.line] = log_sum;
  }
}

/// One side of an entry's two dot products: query and gradient of out, or key and value.
template <class T>
struct Side {
  T scoring;
  T carrying;
};

/// Calls add(e, weight, slope) with each entry's softmax weight and the gradient of its score.
/// Scores have the same bits as in the forward pass, so no weight exceeds 1 however large they are.
template <class F, class Add>
MASKOPT_DEVICE void differentiate(const Warp<F>& warp, const Entries& entries, float scale,
                                  const Side<typename F::Values>& own, const Side<Strip<F>>& strips,
                                  const Side<Packets>& others,
                                  const Few<QueryNote, kInFlight>& notes, Add add) {
  MASKOPT_UNROLL
  for (int first = 0; first < kInFlight; first += kUnpacked) {
    Floats<2 * kUnpacked> dots;
    for (int k = 0; k < kUnpacked; ++k) {
      dots[2 * k] = strips.scoring.dot(own.scoring, others.scoring[first + k]);
      dots[2 * k + 1] = strips.carrying.dot(own.carrying, others.carrying[first + k]);
    }
    warp.sum_within_group(dots);
    for (int k = 0; k < kUnpacked; ++k) {
      const QueryNote& note = notes[first + k];
      const float score = rounded_product(dots[2 * k], scale);
      const float weight = entries.unless_repeated(first + k, fast_exp(score - note.log_sum));
      add(first + k, weight, weight * (dots[2 * k + 1] - note.mean_slope));
    }
  }
}

template <class F>
MASKOPT_KERNEL(kWalkThreads, kWalkBlocks)
differentiate_queries(const Backward job) {
  const Warp<F> warp(job.by_row);
  if (warp.is_idle()) return;
  const Index row = warp.piece.line;
  const Side<typename F::Values> own{warp.row_side(job.in.queries).values(row),
                                     warp.row_side(job.out_gradient).values(row)};
  const Side<Strip<F>> strips{warp.column_side(job.in.keys), warp.column_side(job.in.values)};

  const Offset position = warp.head_start(job.by_row.lines.counts.lines) + row;
  const float log_sum = job.log_sums[position];
  const Strip<F> out = warp.row_side(job.out);
  Floats<1> mean_slope{{out.dot(own.carrying, out.load(row))}};
  warp.sum_within_group(mean_slope);
  const QueryNote note{log_sum, mean_slope[0]};
  Few<QueryNote, kInFlight> notes;
  for (QueryNote& each : notes.at) each = note;

  typename F::Values sum{};
  warp.for_entries([&](const Entries& entries) {
    const Side<Packets> keys{entries.gather(strips.scoring), entries.gather(strips.carrying)};
    differentiate(
        warp, entries, job.in.scale, own, strips, keys, notes,
        [&](int e, float, float slope) { add_scaled(sum, slope, F::unpack(keys.scoring[e])); });
  });
  warp.store_total(job.query_gradient, sum, job.in.scale);
  if (warp.is_first() && warp.begins_line()) job.notes[position] = note;
}

template <class F>
MASKOPT_KERNEL(kWalkThreads, kKeyBlocks)
differentiate_keys(const Backward job) {
  const Warp<F> warp(job.by_column);
  if (warp.is_idle()) return;
  const Side<typename F::Values> own{warp.column_side(job.in.keys).values(warp.piece.line),
                                     warp.column_side(job.in.values).values(warp.piece.line)};
  const Side<Strip<F>> strips{warp.row_side(job.in.queries), warp.row_side(job.out_gradient)};
  const QueryNote* all_notes = job.notes + warp.head_start(job.by_row.lines.counts.lines);
  keep_in_registers(all_notes);

  typename F::Values key_sum{};
  typename F::Values value_sum{};
  warp.for_entries([&](const Entries& entries) {
    const Side<Packets> queries{entries.gather(strips.scoring), entries.gather(strips.carrying)};
    Few<QueryNote, kInFlight> notes;
    for (int e = 0; e < kInFlight; ++e)
      notes[e] = all_notes[static_cast<unsigned>(entries.ends[e])];
    differentiate(warp, entries, job.in.scale, own, strips, queries, notes,
                  [&](int e, float weight, float slope) {
                    add_scaled(key_sum, slope, F::unpack(queries.scoring[e]));
                    add_scaled(value_sum, weight, F::unpack(queries.carrying[e]));
                  });
  });
  warp.store_total(job.key_gradient, key_sum, job.in.scale);
  warp.store_total(job.value_gradient, value_sum, 1);
}

Walk walk_of(const Attention& attention, Along along) {
  return plan_walk(attention.mask, along, attention.queries.type, attention.queries.shape,
                   attention.values.shape);
}

Offset query_count(const Walk& by_row) {
  return Offset{by_row.batch} * by_row.heads * by_row.lines.counts.lines;
}

Inputs checked_inputs(const Attention& attention, const Walk& by_row, Operands& operands) {
  const Index width = attention.queries.shape.width;
  const auto shape = [&](Along along, Index of_width) {
    return shape_along(attention.mask, along, by_row, of_width);
  };
  const float scale = attention.scale.value_or(1 / std::sqrt(static_cast<float>(width)));
  if (!std::isfinite(scale)) refuse("the scale is not finite");
  check_floats(attention.log_sums, query_count(by_row), "log_sums");
  return {operands.input(attention.queries, shape(Along::rows, width), "queries"),
          operands.input(attention.keys, shape(Along::columns, width), "keys"),
          operands.input(attention.values, shape(Along::columns, attention.values.shape.width),
                         "values"),
          scale};
}

Shape out_shape(const Attention& attention) {
  Shape shape = attention.queries.shape;
  shape.width = attention.values.shape.width;
  return shape;
}

Forward lay_out_forward(const Attention& attention, Arena& arena) {
  Forward job{};
  job.walk = walk_of(attention, Along::rows);
  job.out = take_sums(arena, job.walk, attention.values.shape.width);
  job.log_sums = {attention.log_sums, arena.take<float>(job.walk.partial_count())};
  return job;
}

Backward lay_out_backward(const Attention& attention, Arena& arena) {
  Backward job{};
  job.by_row = walk_of(attention, Along::rows);
  job.by_column = walk_of(attention, Along::columns);
  job.log_sums = attention.log_sums;
  job.notes = arena.take<QueryNote>(query_count(job.by_row));
  job.query_gradient = take_sums(arena, job.by_row, attention.queries.shape.width);
  job.key_gradient = take_sums(arena, job.by_column, attention.queries.shape.width);
  job.value_gradient = take_sums(arena, job.by_column, attention.values.shape.width);
  return job;
}

}  // namespace

std::size_t attention_forward_bytes(const Attention& attention) {
  Arena counter;
  lay_out_forward(attention, counter);
  return counter.used();
}

void attention_forward(const Attention& attention, Memory workspace, Stream stream) {
  Arena arena(workspace, attention_forward_bytes(attention), "the workspace");
  Forward job = lay_out_forward(attention, arena);
  Operands operands(attention.queries.type);
  job.in = checked_inputs(attention, job.walk, operands);
  job.out.out = operands.output(attention.out, out_shape(attention), "out");

  launch(operands, job.walk.blocks.grid("the forward pass of attention", stream), job,
         [](auto format) { return attend<decltype(format)>; });
  merge(operands, job.walk, job.out, job.log_sums, stream);
}

std::size_t attention_backward_bytes(const Attention& attention) {
  Arena counter;
  lay_out_backward(attention, counter);
  return counter.used();
}

void attention_backward(const Attention& attention, const AttentionGradients& gradients,
                        Memory workspace, Stream stream) {
  Arena arena(workspace, attention_backward_bytes(attention), "the workspace");
  Backward job = lay_out_backward(attention, arena);
  Operands operands(attention.queries.type);
  job.in = checked_inputs(attention, job.by_row, operands);
  job.out = operands.input(attention.out, out_shape(attention), "out");
  job.out_gradient = operands.input(gradients.out, out_shape(attention), "the gradient of out");
  job.query_gradient.out =
      operands.output(gradients.queries, attention.queries.shape, "the gradient of queries");
  job.key_gradient.out =
      operands.output(gradients.keys, attention.keys.shape, "the gradient of keys");
  job.value_gradient.out =
      operands.output(gradients.values, attention.values.shape, "the gradient of values");

  launch(operands, job.by_row.blocks.grid("differentiating the queries", stream), job,
         [](auto format) { return differentiate_queries<decltype(format)>; });
  merge(operands, job.by_row, job.query_gradient, {}, stream);
  launch(operands, job.by_column.blocks.grid("differentiating the keys", stream), job,
         [](auto format) { return differentiate_keys<decltype(format)>; });
  merge(operands, job.by_column, job.key_gradient, {}, stream);
  merge(operands, job.by_column, job.value_gradient, {}, stream);
}

}  // namespace maskopt::gpu
