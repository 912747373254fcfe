#include <fmt/core.h>

#include "findings.hpp"
#include "mask_commands.hpp"
#include "mask_plot.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/io/hypergraphs.hpp"
#include "maskopt/solvers/stats.hpp"

namespace maskopt::cli {
namespace {

std::optional<ScoreBatch> read_any_scores(const StatsCommand& command,
                                          const io::ReadOptions& options) {
  const ScoreFlags& from = command.scores;
  if (!(from.matrix + from.edges + from.queries + from.keys).empty()) {
    return read_scores(from, options);
  }
  if (from.allowed.empty() && !command.causal) return std::nullopt;
  throw std::invalid_argument("--allowed and --causal restrict the scores, but none are given");
}

/// The mask, with the batch axes that the scores, the flags or else its file give it.
io::MaskBatch read_masks(const StatsCommand& command, const std::optional<ScoreBatch>& scores,
                         const io::ReadOptions& options) {
  const std::optional<Index> rows = scores ? scores->rows : std::optional<Index>(command.rows);
  const std::optional<Index> cols = scores ? scores->cols : std::optional<Index>(command.cols);
  io::MaskBatch batch = io::read_mask_batch(command.mask, rows, cols, options);
  const Pattern& mask = batch.mask;
  if (scores) {
    batch.axes = scores->axes;
  } else if (rows > 0 && *rows * io::element_count(batch.axes) != mask.rows) {
    batch.axes = {mask.rows / *rows};
  }
  if ((cols && *cols != mask.cols) ||
      (rows && *rows * io::element_count(batch.axes) != mask.rows)) {
    throw std::invalid_argument(fmt::format(
        "{}: the mask is {} x {}, which does not fit {}", command.mask, mask.rows, mask.cols,
        scores ? "scores of " + io::describe(scores->shape({scores->rows, scores->cols}))
               : "--rows and --cols"));
  }
  return batch;
}

Report figures_of(const MaskStats& all) {
  Report figures{{"pairs", all.pairs},
                 {"min_width", all.min_width},
                 {"max_width", all.max_width},
                 {"min_load", all.min_load},
                 {"max_load", all.max_load},
                 {"mean_load", all.mean_load},
                 {"load_variance", all.load_variance},
                 {"idle_keys", all.histogram.empty() ? 0 : all.histogram[0]},
                 {"histogram", all.histogram}};
  if (all.scores) {
    figures.update({{"score", all.scores->score},
                    {"top_score", all.scores->top_score},
                    {"chance_score", all.scores->chance_score},
                    {"score_kept", all.scores->score_kept},
                    {"forbidden_pairs", all.scores->forbidden_pairs}});
  }
  return figures;
}

}  // namespace

Exit run(const StatsCommand& command, const CommonFlags& common) {
  const ScoreFlags& from = command.scores;
  check_outputs(command.solve,
                {command.mask, from.matrix, from.edges, from.queries, from.keys, from.allowed});
  const std::optional<ScoreBatch> scores = read_any_scores(command, common.read);
  const io::MaskBatch batch = read_masks(command, scores, common.read);
  const PatternView mask = batch.mask.view();
  const auto items = static_cast<Index>(io::element_count(batch.axes));
  require_memory(static_cast<double>(items) * mask.cols * sizeof(Index), "counting the loads");
  const auto options = with_limits(StatsOptions{items, command.causal}, command.solve, common);
  const MaskStats all = io::about(scores ? scores->source : command.mask, [&] {
    return scores ? stats(mask, scores->items, options) : stats(mask, options);
  });
  const auto write = [&](const io::StagedFile& file) {
    io::Shape shape = batch.axes;
    shape.push_back(mask.cols);
    io::write_loads(file, all.loads, shape, all.histogram);
  };
  return conclude({all.status,
                   figures_of(all),
                   all.seconds,
                   {},
                   write,
                   [&] { return plot_first_mask(mask, items); }},
                  command.solve, common);
}

}  // namespace maskopt::cli
