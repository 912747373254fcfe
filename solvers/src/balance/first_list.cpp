// The candidates that an estimate or a proposal suggests, from one pass over the scores.
#include <algorithm>
#include <cmath>
#include <functional>

#include "balance/candidates.hpp"
#include "balance/rounding.hpp"
#include "balance/smoothed_dual.hpp"

namespace maskopt::balancing {
namespace {

// A key's pairs are listed to this many of its spacings below the thresholds.
constexpr double kListDepth = 14;
// Each block rounds ties by itself, and their errors add up in the loads.
constexpr int kMostTiedBlocks = 4;

double list_depth(const Problem& problem) {
  return kListDepth * std::pow(wideness(problem), -kThinning);
}

linalg::Blocks cut(const Problem& problem, bool tied) {
  linalg::Blocks blocks = cut_rows(*problem.source);
  if (tied) blocks.count = std::min(blocks.count, kMostTiedBlocks);
  return blocks;
}

/// Keeps the `count` best hits, the first among equals.
void keep_best(linalg::Hits& hits, Offset count) {
  std::vector<float> values(hits.values.begin(), hits.values.begin() + hits.count);
  const auto last = values.begin() + count - 1;
  std::nth_element(values.begin(), last, values.end(), std::greater<>());
  Offset equals = std::count(values.begin(), last + 1, *last);
  Index kept = 0;
  for (Index k = 0; k < hits.count; ++k) {
    if (hits.values[k] < *last || (hits.values[k] == *last && equals-- <= 0)) continue;
    hits.values[kept] = hits.values[k];
    hits.positions[kept++] = hits.positions[k];
  }
  hits.count = kept;
}

}  // namespace

struct Candidates::Listing {
  const Estimate& estimate;
  linalg::Prices discounted;
  std::vector<float> discounts;  ///< In bands.
  bool precise;
};

Candidates::Candidates(const Problem& problem, const Estimate& estimate)
    : problem_(problem),
      blocks_(cut(problem, estimate.tied)),
      lists_(blocks_.count),
      margins_(problem.rows()),
      ceiling_prices_(estimate.prices),
      depth_(list_depth(problem) * median(estimate.key_spacing)),
      tied_(estimate.tied) {
  if (tied_) depth_ = (estimate.softness.reach + 0.25) * estimate.band;
  // A key whose scores lie far apart is listed deeper, by a discount on its price.
  std::vector<float> discounts(problem.keys());
  const double spacings = list_depth(problem);
  for (Index j = 0; j < problem.keys(); ++j) {
    const double discount = std::max(0.0, spacings * estimate.key_spacing[j] - depth_);
    ceiling_prices_[j] -= discount;
    discounts[j] = static_cast<float>(discount / estimate.band);
  }
  const Listing listing{estimate, linalg::Prices(ceiling_prices_), std::move(discounts),
                        estimate.needs_float64()};
  problem.team.run(blocks_.count, [&](int b) {
    Block list;
    list.first_row = blocks_.begin(b);
    const Index rows = blocks_.end(b) - blocks_.begin(b);
    list.start.reserve(rows + 1);
    linalg::Hits hits(problem.source->longest_row());
    std::optional<Rounding> rounding;
    if (tied_) rounding.emplace(problem, estimate);
    problem.source->visit_range(
        blocks_.begin(b), blocks_.end(b), [&](Index i, const linalg::Row& row) {
          margins_[i].ceiling = select(i, row, listing, hits);
          if (rounding) {
            rounding->draw(i, row, hits);
            margins_[i].ceiling = kInfinity;
          }
          const Offset end = list.start.back() + hits.count;
          if (end > std::ssize(list.columns)) {
            // Room for the rest of the block at the rate so far, with a little to spare.
            const Offset done = std::ssize(list.start);
            list.resize(std::min(8 * end + 4096, end * rows / done) + end / 4);
          }
          append(i, row, hits, rounding ? rounding->flags.data() : nullptr, list);
        });
    list.resize(list.start.back());
    lists_[b] = std::move(list);
  });
}

Candidates::Candidates(const Problem& problem, const Proposal& proposal)
    : problem_(problem),
      blocks_(cut_rows(*problem.source)),
      lists_(blocks_.count),
      margins_(problem.rows()),
      ceiling_prices_(proposal.prices),
      depth_(0),
      tied_(true) {
  const Pattern& mask = proposal.mask;
  for (int b = 0; b < blocks_.count; ++b) {
    Block& list = lists_[b];
    list.first_row = blocks_.begin(b);
    const Offset first = mask.row_start[list.first_row];
    for (Index i = list.first_row; i < blocks_.end(b); ++i)
      list.start.push_back(mask.row_start[i + 1] - first);
    list.resize(list.start.back());
    std::copy_n(mask.columns.begin() + first, list.start.back(), list.columns.begin());
    std::copy_n(proposal.scores.begin() + first, list.start.back(), list.scores.begin());
    std::ranges::fill(list.flags, kChosen);
  }
}

double Candidates::select(Index i, const linalg::Row& row, const Listing& listing,
                          linalg::Hits& hits) const {
  if (row.length > kLongRow) problem_.team.poll();
  const Offset width = problem_.degrees.width[i];
  const double band = listing.estimate.band;
  const linalg::Reduction reduction = listing.estimate.reduction(i, listing.precise);
  const float cutoff =
      scan_until(row, listing.discounted, reduction, static_cast<float>(-depth_ / band), hits,
                 [&](float /*cutoff*/) { return hits.count >= width; });
  // The row may need scores so low that their reduced scores overflow.
  if (hits.count < width)
    linalg::scan(row, listing.discounted, linalg::kAllAllowed, kKeepAll, hits);
  for (Index k = 0; k < hits.count; ++k)
    hits.values[k] -= listing.discounts[row.column(hits.positions[k])];
  if (!tied_ && hits.count > 4 * (width + kMostAdded)) {
    keep_best(hits, width + kMostAdded);
    return kInfinity;
  }
  if (hits.count == problem_.allowed[i]) return -kInfinity;
  // The scan's own rounding is far below a hundredth of the band, or of the cutoff.
  return reduction.threshold + (cutoff + 0.01 * (1 - cutoff)) * band + row.error +
         kRounding * std::abs(reduction.threshold);
}

void Candidates::append(Index i, const linalg::Row& row, const linalg::Hits& hits,
                        const std::uint8_t* drawn, Block& list) const {
  const Offset first = list.start.back();
  list.start.push_back(first + hits.count);
  const std::span positions(hits.positions.data(), hits.count);
  problem_.source->exact(i, row, positions, list.scores.data() + first);
  Index* columns = list.columns.data() + first;
  std::ranges::transform(positions, columns, [row](Index at) { return row.column(at); });
  std::uint8_t* flags = list.flags.data() + first;
  if (drawn != nullptr) {
    std::copy_n(drawn, hits.count, flags);
  } else {
    std::transform(hits.values.begin(), hits.values.begin() + hits.count, flags,
                   [](float value) { return value > 0 ? kChosen : 0; });
  }
}

}  // namespace maskopt::balancing
