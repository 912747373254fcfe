#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "bindings.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/graph/stacked.hpp"
#include "maskopt/solvers/hypergraph.hpp"
#include "maskopt/solvers/stats.hpp"
#include "maskopt/solvers/top_w.hpp"
#include "outcome.hpp"
#include "score_batch.hpp"

namespace maskopt::python {
namespace {

using namespace nb::literals;

nb::dict top_w_fields(const ScoreBatch& batch, const std::vector<std::int64_t>& width, bool causal,
                      const Limits& limits) {
  TopResult result = solve_within(limits, TopOptions{width, causal},
                                  [&](const auto& options) { return top_w(batch.items, options); });
  return mask_fields(result);
}

nb::dict regular_fields(std::int64_t rows, std::int64_t cols, std::int64_t width,
                        std::int64_t heads, std::uint64_t seed, const Limits& limits) {
  RegularResult result =
      solve_within(limits, RegularOptions{rows, cols, width, heads, seed}, regular);
  const nb::dict fields = mask_fields(result);
  fields["min_load"] = result.min_load;
  fields["max_load"] = result.max_load;
  fields["_trace"] = std::move(result.trace);
  return fields;
}

nb::dict partition_fields(std::int64_t points, std::int64_t width, std::int64_t copies,
                          const List<std::int64_t>& sizes, const Limits& limits) {
  PartitionResult result = solve_within(
      limits, PartitionOptions{points, width, copies, {sizes.data(), sizes.data() + sizes.size()}},
      partition);
  const nb::dict fields = outcome_fields(result);
  fields["_edges"] = to_numpy(std::move(result.edges));
  fields["_classes"] = to_numpy(std::move(result.classes));
  fields["_trace"] = std::move(result.trace);
  return fields;
}

nb::dict stats_fields(Index cols, const List<Offset>& row_start, const List<Index>& columns,
                      Index items, const ScoreBatch* batch, bool causal, const Limits& limits) {
  const PatternView mask = to_view(cols, row_start, columns);
  MaskStats result = solve_within(limits, StatsOptions{items, causal}, [&](const auto& options) {
    return batch == nullptr ? stats(mask, options) : stats(mask, batch->items, options);
  });
  const nb::dict fields = outcome_fields(result);
  fields["pairs"] = result.pairs;
  fields["min_width"] = result.min_width;
  fields["max_width"] = result.max_width;
  fields["min_load"] = result.min_load;
  fields["max_load"] = result.max_load;
  fields["mean_load"] = result.mean_load;
  fields["load_variance"] = result.load_variance;
  fields["loads"] = to_numpy(std::move(result.loads));
  fields["histogram"] = to_numpy(std::move(result.histogram));
  if (const auto& scores = result.scores) {
    fields["score"] = scores->score;
    fields["top_score"] = scores->top_score;
    fields["chance_score"] = scores->chance_score;
    fields["score_kept"] = scores->score_kept;
    fields["forbidden_pairs"] = scores->forbidden_pairs;
  }
  return fields;
}

nb::list kernel_lists(Index cols, const List<Offset>& row_start, const List<Index>& columns,
                      Index items, bool transpose) {
  std::vector<KernelIndices> all;
  {
    const nb::gil_scoped_release released;
    all = kernel_indices(to_view(cols, row_start, columns), items, transpose);
  }
  nb::list lists;
  for (auto& [indptr, indices] : all) {
    lists.append(nb::make_tuple(to_numpy(std::move(indptr)), to_numpy(std::move(indices))));
  }
  return lists;
}

/// The compressed rows of the true entries. NumPy takes ten times as long to list them.
nb::tuple true_entries(
    const nb::ndarray<const bool, nb::ndim<2>, nb::c_contig, nb::device::cpu>& dense,
    Offset count) {
  require_memory(static_cast<double>(count) * sizeof(Index), "the list of entries");
  const auto cols = static_cast<Index>(dense.shape(1));
  Pattern mask;
  mask.columns.reserve(count);
  std::vector<Index> found(cols + 1);
  for (std::size_t i = 0; i < dense.shape(0); ++i) {
    const auto* row = reinterpret_cast<const std::uint8_t*>(dense.data()) + i * cols;
    Index* end = found.data();
    for (Index j = 0; j < cols;) {
      const Index stop = std::min<Index>(j + sizeof(std::uint64_t), cols);
      std::uint64_t word = 1;
      if (stop < cols) std::memcpy(&word, row + j, sizeof(word));
      for (j = word == 0 ? stop : j; j < stop; ++j) {
        *end = j;
        end += static_cast<int>(row[j] != 0);
      }
    }
    mask.columns.insert(mask.columns.end(), found.data(), end);
    mask.row_start.push_back(mask.edges());
  }
  return nb::make_tuple(to_numpy(std::move(mask.row_start)), to_numpy(std::move(mask.columns)));
}

}  // namespace

void bind_masks(nb::module_& module) {
  module.def("top_w", top_w_fields);
  module.def("regular", regular_fields);
  module.def("partition", partition_fields);
  module.def("stats", stats_fields, "cols"_a, "row_start"_a, "columns"_a, "items"_a,
             "batch"_a.none(), "causal"_a, "limits"_a);
  module.def("kernel_indices", kernel_lists);
  module.def("true_entries", true_entries);
}

}  // namespace maskopt::python
