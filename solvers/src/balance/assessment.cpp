#include "balance/assessment.hpp"

#include <algorithm>
#include <numeric>

#include "balance/estimate.hpp"
#include "balance/row_bound.hpp"

namespace maskopt::balancing {
namespace {

// The lead over chance is measured on one row in this many.
constexpr Index kRowsPerLead = 16;

/// What the loads add to the rows' best values of score − price, to make a bound.
long double load_worth(const Problem& problem, const std::vector<double>& prices) {
  const auto& [width, min_load, max_load] = problem.degrees;
  long double worth = 0;
  for (Index j = 0; j < problem.keys(); ++j) {
    worth += prices[j] * static_cast<double>((prices[j] > 0 ? max_load : min_load)[j]);
  }
  return worth;
}

}  // namespace

double assess(const Problem& problem, std::span<const double> thresholds, double scale,
              BalanceResult& result) {
  const linalg::Prices prices(result.key_prices);
  const auto blocks =
      linalg::Blocks::split(problem.rows(), problem.source->pairs(), problem.keys());
  std::vector<double> objectives(problem.rows());
  std::vector<double> bounds(problem.rows());
  std::vector<double> leads(problem.rows());
  problem.team.run(blocks.count, [&](int b) {
    RowBound bound(prices);
    linalg::Buffer<Index> positions;
    problem.source->visit_range(
        blocks.begin(b), blocks.end(b), [&](Index i, const linalg::Row& row) {
          const auto keys = result.mask.row(i);
          const auto width = static_cast<Index>(keys.size());
          if (width == 0) return;
          bounds[i] = bound(row, width, thresholds[i], scale);
          objectives[i] = exact_sum(*problem.source, i, row, positions_at(row, keys, positions));
          if (i % kRowsPerLead != 0) return;
          const linalg::Excess all =
              excess_over(row, prices, bounds[i] / width - kOutlierDepth * scale);
          leads[i] = bounds[i] - width * (all.threshold + all.sum / std::max(all.count, 1));
        });
  });
  const long double bound =
      std::accumulate(bounds.begin(), bounds.end(), load_worth(problem, result.key_prices));
  result.objective =
      static_cast<double>(std::accumulate(objectives.begin(), objectives.end(), 0.0L));
  result.bound = std::max(static_cast<double>(bound), result.objective);
  return (result.bound - result.objective) / (kRowsPerLead * as_array(leads).sum());
}

double traced_bound(const Problem& problem, const std::vector<double>& in_units, double unit) {
  if (!problem.traced_score) return Iteration::kEmpty;
  std::vector<double> prices = in_units;
  as_array(prices) *= unit;
  const linalg::Prices quoted(prices);
  long double bound = *problem.traced_score + load_worth(problem, prices);
  linalg::TopChooser chooser;
  problem.source->visit_range(0, problem.rows(), [&](Index i, const linalg::Row& row) {
    problem.team.poll();
    const auto width = static_cast<Index>(problem.degrees.width[i]);
    const linalg::Top top = chooser.choose(*problem.source, i, row, width, &quoted);
    bound += exact_sum(*problem.source, i, row, top.positions);
    for (const Index j : top.keys) bound -= prices[j];
  });
  return static_cast<double>(bound);
}

}  // namespace maskopt::balancing
