#include "balance/proposal.hpp"

#include <algorithm>
#include <atomic>

#include "balance/estimate.hpp"

namespace maskopt::balancing {
namespace {

// As a share of the chosen scores' spread: above what the solvers leave, and below what a
// certificate allows.
constexpr double kSlack = 0x1p-32;

}  // namespace

bool meets_degrees(const Problem& problem, const Pattern& mask) {
  const auto& [width, min_load, max_load] = problem.degrees;
  for (Index i = 0; i < problem.rows(); ++i) {
    if (std::ssize(mask.row(i)) != width[i]) return false;
  }
  const std::vector<Index> loads = column_counts(mask.view());
  return std::ranges::equal(min_load, loads, std::less_equal<>()) &&
         std::ranges::equal(loads, max_load, std::less_equal<>());
}

bool find_scores(const Problem& problem, Proposal& proposal) {
  Pattern& mask = proposal.mask;
  proposal.scores.resize(mask.edges());
  std::atomic<bool> allowed = true;
  const linalg::Blocks blocks = cut_rows(*problem.source);
  problem.team.run(blocks.count, [&](int b) {
    problem.source->visit_range(
        blocks.begin(b), blocks.end(b), [&](Index i, const linalg::Row& row) {
          const auto keys = std::span(mask.columns).subspan(mask.row_start[i], mask.row(i).size());
          if (!std::ranges::is_sorted(keys)) std::ranges::sort(keys);
          problem.source->exact(i, row, keys, proposal.scores.data() + mask.row_start[i]);
          if (std::ranges::any_of(keys, [&](Index j) { return row.value(j) == -kInfinity; }))
            allowed = false;
        });
  });
  return allowed;
}

void allow_for_rounding(Proposal& proposal) {
  const auto scores = as_array(proposal.scores);
  const double spread = scores.maxCoeff() - scores.minCoeff();
  proposal.slack = kSlack * std::min(spread, kLargestPrice);
}

}  // namespace maskopt::balancing
