#include "balance/causal.hpp"

#include <algorithm>
#include <numeric>

#include "balance/causal_rule.hpp"
#include "balance/estimate.hpp"
#include "balance/row_bound.hpp"

namespace maskopt::balancing {
namespace {

// The rows go in this many stages. A computed source skips the keys that a stage cannot reach.
constexpr Index kStages = 16;
constexpr Index kRowsPerPoll = 64;

/// Adds up the mask's score, and every row's best scores whatever the loads, which bound it.
class ScoreTally {
 public:
  ScoreTally(Index keys, double slope)
      : slope_(slope), discounts_(discounts(keys, slope)), bound_(prices_) {}

  /// `scale` is that of the row's best scores, or 0 if unknown.
  void add(const linalg::Source& source, Index i, const linalg::Row& whole,
           std::span<const Index> keys, double scale) {
    const linalg::Row row = up_to_key(whole, i);
    const auto width = static_cast<Index>(keys.size());
    const Offset distance = Offset{width} * i - std::reduce(keys.begin(), keys.end(), Offset{0});
    const double score = exact_sum(source, i, row, positions_at(row, keys, positions_)) -
                         slope_ * static_cast<double>(distance);
    double best = score;
    if (width > 0 && width < row.length) {
      const double shift = slope_ * i;
      scale = scale > 0 ? scale : 1;
      best =
          std::max(score, bound_(row, width, score / width + shift - scale, scale) - width * shift);
    }
    objective += score;
    bound += best;
  }

  long double objective = 0;
  long double bound = 0;

 private:
  static std::vector<double> discounts(Index keys, double slope) {
    std::vector<double> prices(keys);
    for (Index j = 0; j < keys; ++j) prices[j] = -slope * j;
    return prices;
  }

  double slope_;
  std::vector<double> discounts_;
  linalg::Prices prices_{discounts_};
  RowBound bound_;
  linalg::Buffer<Index> positions_;
};

std::vector<Token> list_tokens(const Request& request) {
  const Offset widest = request.width.empty() ? 0 : std::ranges::max(request.width);
  const auto& given = request.options.max_load.values;
  if (given.size() == 1) check_cap(given[0], std::min(widest, std::ssize(request.width)));
  std::vector<Token> tokens(request.width.size());
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    tokens[i] = {request.width[i], given.empty() ? 2 * widest : request.max_load[i],
                 request.warm_start.empty() ? 0 : std::clamp(request.warm_start[i], 0.0, 1e30)};
  }
  return tokens;
}

}  // namespace

BalanceResult choose_causally(const Scores& scores, const Request& request,
                              const linalg::Team& team, Log& log) {
  const Index rows = scores.rows();
  const std::vector<Token> tokens = list_tokens(request);
  const auto source = linalg::make_source(scores, team);
  const double slope = request.options.locality / std::max(rows, 1);
  CausalRule rule(request.options, slope);
  BalanceResult result{.status = Status::feasible,
                       .mask = {rows, rows, std::vector<Offset>(rows + 1)}};
  Pattern& mask = result.mask;
  Offset most_edges = 0;
  for (Index i = 0; i < rows; ++i) most_edges += std::min<Offset>(tokens[i].width, i + 1);
  mask.columns.resize(std::min(most_edges, source->pairs()));
  std::vector<double> scales(rows);
  alignas(128) ScoreTally tally(rows, slope);  // Apart from what the other thread writes.
  const auto count = [&](const linalg::Source& from, Index i, const linalg::Row& row) {
    tally.add(from, i, row, mask.row(i), scales[i]);
  };

  // The rule is sequential, but a second thread can add up the stage before, if reading is cheap.
  const bool trailing = team.threads() > 1 && !source->computed();
  const linalg::Blocks stages{rows, std::clamp(rows / kRowsPerPoll, 1, kStages)};
  const auto choose_stage = [&](int stage) {
    const Index end = stages.end(stage);
    const auto reachable =
        source->computed() && end > 0 ? source->narrowed(indices(0, end)) : nullptr;
    const linalg::Source& part = reachable ? *reachable : *source;
    part.visit_range(stages.begin(stage), end, [&](Index i, const linalg::Row& row) {
      if (i % kRowsPerPoll == 0) team.poll();
      const auto keys = rule.choose(part, row, tokens[i]);
      std::ranges::copy(keys, mask.columns.begin() + mask.row_start[i]);
      mask.row_start[i + 1] = mask.row_start[i] + std::ssize(keys);
      scales[i] = rule.scale();
      if (!trailing) count(part, i, row);
    });
    Iteration{.band_width = rule.scale(), .edges = static_cast<double>(mask.row_start[end])}.write(
        log, "online", static_cast<double>(stage + 1) / stages.count);
  };
  for (int stage = 0; stage <= stages.count; ++stage) {
    team.run(trailing ? 2 : 1, [&](int task) {
      if (task == 0 && stage < stages.count) choose_stage(stage);
      if (task == 0 || stage == 0) return;
      source->visit_range(stages.begin(stage - 1), stages.end(stage - 1),
                          [&](Index i, const linalg::Row& row) { count(*source, i, row); });
    });
  }
  mask.columns.resize(mask.row_start.back());
  result.objective = static_cast<double>(tally.objective);
  result.bound = static_cast<double>(tally.bound);
  if (!std::isfinite(result.objective)) throw_overflow();
  result.key_prices = rule.prices();
  note_loads(rule.loads(), request.options.global_keys, result);
  return result;
}

}  // namespace maskopt::balancing
