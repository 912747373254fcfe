#include "balance/forced.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace maskopt::balancing {

void list_allowed(const linalg::Row& row, linalg::Stretch columns, std::vector<Index>& positions) {
  const auto [begin, end] = positions_of(row, columns);
  for (Index at = begin; at < end; ++at) {
    if (row.value(at) != -kInfinity) positions.push_back(at);
  }
}

Forced::Forced(const linalg::Source& source, const Request& request, const linalg::Team& team)
    : window_(request.options.window),
      global_keys_(
          static_cast<Index>(std::min<Offset>(request.options.global_keys, source.cols()))),
      pairs_{source.rows(), source.cols(), std::vector<Offset>(source.rows() + 1)} {
  if (!any()) return;
  const auto blocks = linalg::Blocks::split(source.rows(), source.pairs(), 0);
  std::vector<std::vector<Index>> keys(blocks.count);
  std::vector<double> scores(source.rows());
  std::vector<Offset> counts(source.rows());
  team.run(blocks.count, [&](int b) {
    std::vector<Index> positions;
    // Of a computed source, only the keys that these rows may force are computed.
    std::unique_ptr<linalg::Source> narrowed;
    if (source.computed() && source.rows() > 0) {
      std::vector<Index> columns = indices(0, global_keys_);
      const Index end = window_of(blocks.end(b) - 1).end;
      for (Index j = window_of(blocks.begin(b)).begin; j < end; ++j) columns.push_back(j);
      narrowed = source.narrowed(columns);
    }
    const linalg::Source& part = narrowed ? *narrowed : source;
    part.visit_range(blocks.begin(b), blocks.end(b), [&](Index i, const linalg::Row& row) {
      positions.clear();
      list_allowed(row, {0, global_keys_}, positions);
      list_allowed(row, window_of(i), positions);
      counts[i] = std::ssize(positions);
      if (counts[i] > request.width[i]) return;
      scores[i] = exact_sum(part, i, row, positions);
      for (const Index at : positions) keys[b].push_back(row.column(at));
    });
  });
  Index worst = 0;
  for (Index i = 0; i < source.rows(); ++i) {
    if (counts[i] - request.width[i] > counts[worst] - request.width[worst]) worst = i;
  }
  if (source.rows() > 0 && counts[worst] > request.width[worst]) {
    refuse_forced(request.options, worst, counts[worst], request.width[worst]);
  }
  score_ = static_cast<double>(std::accumulate(scores.begin(), scores.end(), 0.0L));
  if (!std::isfinite(score_)) {
    survey_rows(source, team);  // For its message, if a score is at fault.
    throw_overflow();
  }
  std::partial_sum(counts.begin(), counts.end(), pairs_.row_start.begin() + 1);
  for (const auto& some : keys)
    pairs_.columns.insert(pairs_.columns.end(), some.begin(), some.end());
}

linalg::Stretch Forced::window_of(Index i) const {
  if (!window_) return {};
  // In whole numbers: |i × keys − j × rows| ≤ window × rows.
  const Offset reach = std::min<Offset>(*window_, pairs_.cols);
  const Offset scaled = Offset{i} * pairs_.cols;
  const Offset first = (scaled + pairs_.rows - 1) / pairs_.rows - reach;
  const Offset last = scaled / pairs_.rows + reach;
  return {static_cast<Index>(std::max<Offset>(first, global_keys_)),
          static_cast<Index>(std::min<Offset>(last + 1, pairs_.cols))};
}

std::shared_ptr<const linalg::Source> Forced::set_aside(
    std::shared_ptr<const linalg::Source> source) const {
  if (!any()) return source;
  return without_stretches(std::move(source), global_keys_,
                           [this](Index i) { return window_of(i); });
}

void Forced::put_back(BalanceResult& result) const {
  if (!any()) return;
  Pattern& mask = result.mask;
  std::vector<Index> merged(mask.edges() + pairs_.edges());
  auto next = merged.begin();
  for (Index i = 0; i < mask.rows; ++i) {
    // No chosen key lies among the global keys or inside the window.
    const auto forced = pairs_.row(i);
    const auto chosen = mask.row(i);
    const auto window = std::ranges::lower_bound(forced, global_keys_);
    const auto after = std::ranges::lower_bound(chosen, window_of(i).begin);
    next = std::copy(chosen.begin(), after, std::copy(forced.begin(), window, next));
    next = std::copy(after, chosen.end(), std::copy(window, forced.end(), next));
  }
  mask.columns = std::move(merged);
  for (Index i = 0; i <= mask.rows; ++i) mask.row_start[i] += pairs_.row_start[i];
  result.objective += score_;
  result.bound += score_;
  if (!std::isfinite(result.objective)) throw_overflow();
  for (Offset first = 0; first < std::ssize(result.key_prices); first += mask.cols) {
    std::fill_n(result.key_prices.begin() + first, global_keys_, 0);
  }
}

}  // namespace maskopt::balancing
