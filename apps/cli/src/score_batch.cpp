#include "score_batch.hpp"

#include <fmt/core.h>

#include <limits>
#include <stdexcept>

#include "maskopt/graph/memory.hpp"

namespace maskopt::cli {
namespace {

using io::Shape;

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  throw std::invalid_argument(path + ": " + cause);
}

template <class T>
const std::decay_t<T>& keep(ScoreBatch& batch, T&& value) {
  const auto kept = std::make_shared<const std::decay_t<T>>(std::forward<T>(value));
  batch.storage.push_back(kept);
  return *kept;
}

/// Solvers take float32 and float64 as they are, and everything else as float64.
const io::Elements& keep_reals(ScoreBatch& batch, const io::Elements& elements) {
  const bool single = std::holds_alternative<io::Shared<float>>(elements);
  return keep(batch, single ? elements : io::Elements(widen(batch.source, elements)));
}

Numbers numbers_from(const io::Elements& reals, std::int64_t start) {
  if (const auto* floats = std::get_if<io::Shared<float>>(&reals)) return floats->data() + start;
  return std::get<io::Shared<double>>(reals).data() + start;
}

/// An array's shape as leading axes and a matrix.
struct Stack {
  Shape axes;
  Index rows = 0;
  Index cols = 0;
};

Stack as_stack(const Shape& shape, const std::string& path) {
  if (shape.size() < 2)
    refuse(path, "needs at least 2 axes, but has " + std::to_string(shape.size()));
  const Shape axes(shape.begin(), shape.end() - 2);
  const std::int64_t items = io::element_count(axes);
  const std::int64_t rows = shape[shape.size() - 2];
  if (items == 0) refuse(path, "is an empty batch: " + io::describe(shape));
  if (std::max({items, items * rows, shape.back()}) >= std::numeric_limits<Index>::max()) {
    refuse(path, "has 2^31 rows or columns or more: " + io::describe(shape));
  }
  io::reading(path,
              [&] { require_memory(static_cast<double>(items) * sizeof(Scores), "its batch"); });
  return {axes, static_cast<Index>(rows), static_cast<Index>(shape.back())};
}

void set_shape(ScoreBatch& batch, const Stack& stack) {
  batch.axes = stack.axes;
  batch.rows = stack.rows;
  batch.cols = stack.cols;
}

/// NumPy's broadcasting of `own` to `all`. If `grouped`, a side may also divide the batch's side.
bool broadcasts(const Shape& own, const Shape& all, bool grouped) {
  for (std::size_t back = 1; back <= own.size(); ++back) {
    const std::int64_t side = own[own.size() - back];
    const std::int64_t full = back <= all.size() ? all[all.size() - back] : 1;
    if (side != full && side != 1 && !(grouped && side > 0 && full % side == 0)) return false;
  }
  return true;
}

/// Which item of `own` serves `item` of `all`. Neighbours share one where a side is shorter.
std::int64_t broadcast_item(const Shape& own, const Shape& all, std::int64_t item) {
  std::int64_t position = 0;
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= std::min(own.size(), all.size()); ++back) {
    const std::int64_t side = own[own.size() - back];
    const std::int64_t full = all[all.size() - back];
    position += item % full / (full / side) * stride;
    item /= full;
    stride *= side;
  }
  return position;
}

void add_sparse(ScoreBatch& batch, io::SparseMatrix matrix) {
  const io::SparseMatrix& kept = keep(batch, std::move(matrix));
  set_shape(batch, {{}, kept.rows, kept.cols});
  batch.items.emplace_back(Scores::Storage(
      Scores::Sparse{kept.pattern(), numbers_from(keep_reals(batch, kept.values), 0)}));
}

void add_matrix(ScoreBatch& batch, const io::Matrix& matrix) {
  if (const auto* sparse = std::get_if<io::SparseMatrix>(&matrix))
    return add_sparse(batch, *sparse);
  const auto& array = std::get<io::Array>(matrix);
  set_shape(batch, as_stack(array.shape, batch.source));
  const io::Elements& reals = keep_reals(batch, array.elements);
  for (std::int64_t item = 0; item < batch.size(); ++item) {
    batch.items.emplace_back(Scores::Storage(matrix_at(reals, item, batch.rows, batch.cols)));
  }
}

void add_factors(ScoreBatch& batch, const ScoreFlags& flags, const io::ReadOptions& options) {
  const io::Array queries = io::read_array(flags.queries, options);
  const io::Array keys = io::read_array(flags.keys, options);
  const Stack query_stack = as_stack(queries.shape, flags.queries);
  const Stack key_stack = as_stack(keys.shape, flags.keys);
  const Index dim = query_stack.cols;
  if (dim == 0 || key_stack.cols != dim || !broadcasts(key_stack.axes, query_stack.axes, true)) {
    refuse(batch.source, fmt::format("queries of {} do not fit keys of {}; both are [batch..., "
                                     "tokens, dim], with the same dim",
                                     io::describe(queries.shape), io::describe(keys.shape)));
  }
  set_shape(batch, {query_stack.axes, query_stack.rows, key_stack.rows});
  const io::Elements& query_reals = keep_reals(batch, queries.elements);
  const io::Elements& key_reals = keep_reals(batch, keys.elements);
  for (std::int64_t item = 0; item < batch.size(); ++item) {
    const std::int64_t key_item = broadcast_item(key_stack.axes, batch.axes, item);
    batch.items.emplace_back(
        Scores::Storage(Scores::Factors{matrix_at(query_reals, item, batch.rows, dim),
                                        matrix_at(key_reals, key_item, batch.cols, dim)}));
  }
}

[[noreturn]] void refuse_mask_shape(const std::string& path, const Shape& shape,
                                    const ScoreBatch& batch) {
  refuse(path, fmt::format("the mask is {}, but the scores are {}", io::describe(shape),
                           io::describe(batch.shape({batch.rows, batch.cols}))));
}

void restrict_to_list(ScoreBatch& batch, const io::SparseMatrix& mask, const std::string& path) {
  const bool stacked = mask.rows != batch.rows;
  if (mask.cols != batch.cols || (stacked && mask.rows != batch.size() * batch.rows)) {
    refuse_mask_shape(path, {mask.rows, mask.cols}, batch);
  }
  for (std::int64_t item = 0; item < batch.size(); ++item) {
    PatternView pairs = mask.pattern();
    if (stacked) {
      const auto part = mask.row_start.subspan(item * batch.rows, batch.rows + 1);
      std::vector<Offset> from_zero(part.begin(), part.end());
      for (Offset& start : from_zero) start -= part.front();
      pairs = {batch.rows, batch.cols, keep(batch, std::move(from_zero)),
               mask.columns.subspan(part.front(), part.back() - part.front())};
    }
    batch.items[item] = batch.items[item].restricted_to(pairs);
  }
}

/// Repeats a single row or column, such as a mask of padded keys, to fill each matrix.
std::vector<std::uint8_t> expand(std::span<const std::uint8_t> bytes, const Stack& from, Index rows,
                                 Index cols) {
  const std::int64_t items = io::element_count(from.axes);
  require_memory(static_cast<double>(items) * rows * cols, "repeating it for all pairs");
  std::vector<std::uint8_t> full(items * rows * cols);
  for (std::int64_t line = 0; line < items * rows; ++line) {
    const auto source = bytes.subspan((from.rows == 1 ? line / rows : line) * from.cols, from.cols);
    if (from.cols == cols) {
      std::copy(source.begin(), source.end(), full.begin() + line * cols);
    } else {
      std::fill_n(full.begin() + line * cols, cols, source[0]);
    }
  }
  return full;
}

void restrict_to_bytes(ScoreBatch& batch, const io::Array& mask, const std::string& path) {
  const Shape full = batch.shape({batch.rows, batch.cols});
  Shape shape = mask.shape;
  if (shape == Shape{batch.size() * batch.rows, batch.cols}) shape = full;
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  if (shape.empty() || !broadcasts(shape, full, false)) refuse_mask_shape(path, mask.shape, batch);
  const Stack stack = as_stack(shape, path);
  std::span<const std::uint8_t> bytes = std::get<io::Shared<std::uint8_t>>(mask.elements);
  if (stack.rows != batch.rows || stack.cols != batch.cols) {
    bytes = keep(batch,
                 io::reading(path, [&] { return expand(bytes, stack, batch.rows, batch.cols); }));
  }
  const std::int64_t pairs = std::int64_t{batch.rows} * batch.cols;
  for (std::int64_t item = 0; item < batch.size(); ++item) {
    const std::int64_t start = broadcast_item(stack.axes, batch.axes, item) * pairs;
    batch.items[item] = batch.items[item].restricted_to(bytes.subspan(start, pairs));
  }
}

}  // namespace

std::string ScoreBatch::name_of(std::int64_t item) const {
  return axes.empty() ? source : fmt::format("{}: item {}", source, item);
}

Shape ScoreBatch::shape(const Shape& last) const {
  Shape all = axes;
  all.insert(all.end(), last.begin(), last.end());
  return all;
}

io::Shared<double> widen(const std::string& path, const io::Elements& elements) {
  return io::reading(path, [&] { return io::as_doubles(elements); });
}

MatrixView matrix_at(const io::Elements& reals, std::int64_t item, std::int64_t rows,
                     std::int64_t cols) {
  return {numbers_from(reals, item * rows * cols), rows, cols, cols};
}

ScoreBatch read_scores(const ScoreFlags& flags, io::ReadOptions options) {
  const bool factors = !flags.queries.empty();
  if (int{!flags.matrix.empty()} + int{!flags.edges.empty()} + int{factors} != 1 ||
      factors == flags.keys.empty()) {
    throw std::invalid_argument("give exactly one of --scores, --edges, or --queries with --keys");
  }
  ScoreBatch batch;
  batch.source = factors ? flags.queries + " and " + flags.keys : flags.matrix + flags.edges;
  // Empty cells are how tables spell pairs without a score, which --allowed may then rule out.
  options.empty_is_nan = !flags.matrix.empty() && !flags.allowed.empty();
  if (factors) {
    add_factors(batch, flags, options);
  } else if (flags.edges.empty()) {
    add_matrix(batch, io::read_matrix(flags.matrix, options));
  } else {
    const io::SparseMatrix edges = io::read_edges(flags.edges, options);
    add_sparse(batch, edges);
    if (!edges.columns.empty() && edges.row_start[1] == 0 && std::ranges::min(edges.columns) > 0) {
      batch.hint = fmt::format("; {} has no row or column 0, so if it counts from 1, subtract 1",
                               flags.edges);
    }
  }
  restrict_batch(batch, flags.allowed, options);
  return batch;
}

void restrict_batch(ScoreBatch& batch, const std::string& path, const io::ReadOptions& options) {
  if (path.empty()) return;
  io::Matrix read = io::read_mask(path, batch.rows, batch.cols, options);
  const io::Matrix& mask = keep(batch, std::move(read));
  if (const auto* list = std::get_if<io::SparseMatrix>(&mask)) {
    restrict_to_list(batch, *list, path);
  } else {
    restrict_to_bytes(batch, std::get<io::Array>(mask), path);
  }
}

}  // namespace maskopt::cli
