#include "maskopt/solvers/top_w.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>

#include "maskopt/graph/memory.hpp"
#include "maskopt/graph/stacked.hpp"
#include "maskopt/linalg/top.hpp"
#include "statistics/score_items.hpp"
#include "statistics/short_rows.hpp"

namespace maskopt {
namespace {

std::vector<Index> checked_widths(const Counts& width, std::span<const Scores> batch) {
  if (batch.empty()) return {};
  const Offset given = std::ssize(width.values);
  const Offset rows = batch[0].rows();
  if (given != 1 && given != rows && given != rows * std::ssize(batch)) {
    throw std::invalid_argument("width holds " + std::to_string(given) +
                                " numbers, but needs one, or one for each of the " +
                                std::to_string(rows) + " queries");
  }
  std::vector<Index> widths;
  for (const std::int64_t value : width.values) {
    if (value < 0) {
      throw std::invalid_argument("width is " + std::to_string(value) + ", but must be at least 0");
    }
    widths.push_back(static_cast<Index>(std::min<std::int64_t>(value, batch[0].cols())));
  }
  return widths;
}

/// Scores from queries and keys can give a mask far larger than they are.
void require_room(const linalg::Source& source, std::span<const Index> widths, Offset items) {
  const double wanted =
      std::accumulate(widths.begin(), widths.end(), 0.0) * (widths.size() == 1 ? source.rows() : 1);
  const double pairs = std::min(wanted, static_cast<double>(source.pairs()));
  // An item is held twice while its blocks are joined.
  require_memory(pairs * static_cast<double>(items + 1) * sizeof(Index), "the mask");
}

}  // namespace

TopResult top_w(std::span<const Scores> batch, const TopOptions& options) {
  Monitor monitor(options, batch.size());
  const std::vector<Index> widths = checked_widths(options.width, batch);
  std::vector<Pattern> masks(batch.size());
  TopResult result;
  result.status = for_each_source(
      batch, monitor, [&](Index item, const linalg::Source& source, const linalg::Team& team) {
        std::span<const Index> own = widths;
        if (std::ssize(own) > std::max(source.rows(), 1)) {
          own = own.subspan(Offset{item} * source.rows(), source.rows());
        }
        if (item == 0) require_room(source, own, std::ssize(batch));
        std::optional<Pattern> mask;
        if (own.size() == 1 && !options.causal) mask = top_of_short_rows(batch[item], own[0], team);
        masks[item] =
            mask ? std::move(*mask) : linalg::top_pattern(source, own, options.causal, team);
      });
  if (result.status == Status::optimal) result.mask = stack_rows(std::move(masks));
  result.seconds = monitor.seconds();
  return result;
}

TopResult top_w(const Scores& scores, const TopOptions& options) {
  return top_w(std::span(&scores, 1), options);
}

}  // namespace maskopt
