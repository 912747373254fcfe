#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "balance/estimate.hpp"
#include "balance/proposal.hpp"

namespace maskopt::balancing {

/// Lists and the core reach less deep by this power of the problem's wideness.
constexpr double kThinning = 0.18;

/// The pairs that the mask holds or may soon hold, with their exact scores.
///
/// A pair's value is its score less its key's price. Each row has a ceiling on the values of its
/// unlisted pairs, so a row is scanned again only when prices have moved enough to matter.
class Candidates {
 public:
  enum Flag : std::uint8_t {
    kChosen = 1,
    kInCore = 2,  ///< Never cleared, so the core only grows and the rounds must end.
    kTurned = 4,  ///< The last `choose_best` changed whether it is chosen.
  };
  /// One row's pairs in ascending column order.
  struct Row {
    std::span<const Index> columns;
    std::span<const double> scores;
    std::span<std::uint8_t> flags;
  };
  /// What separates a row's chosen pairs from the others.
  struct Margin {
    double worst_chosen = kInfinity;
    double best_other = -kInfinity;  ///< Of those listed.
    double ceiling = kInfinity;
  };
  struct Addition {
    Index row;
    Index column;
    double score;
    std::uint8_t flags;
  };

  /// Lists the pairs above or near the estimate's thresholds, and chooses those above.
  Candidates(const Problem& problem, const Estimate& estimate);
  /// Lists and chooses the pairs of a proposal.
  Candidates(const Problem& problem, const Proposal& proposal);

  /// Makes each row choose its best pairs among all, keeping its choice among values that differ
  /// by rounding, or by `slack`. Returns how many pairs changed.
  std::int64_t choose_best(const std::vector<double>& prices, double slack);

  /// Undoes the last `choose_best`, but puts up to `swaps` of each row's best swaps into the core.
  void take_back(const std::vector<double>& prices, int swaps);

  /// Lists pairs of one block, in order of row and column. A listed pair gains the flags.
  void add(int block, const std::vector<Addition>& additions);

  /// How many rows have chosen each key.
  [[nodiscard]] std::vector<Index> loads() const;
  [[nodiscard]] const linalg::Blocks& blocks() const { return blocks_; }
  [[nodiscard]] Row row(int block, Index i) {
    Block& list = lists_[block];
    const Offset first = list.start[i - list.first_row];
    const auto count = static_cast<std::size_t>(list.start[i - list.first_row + 1] - first);
    return {{list.columns.data() + first, count},
            {list.scores.data() + first, count},
            {list.flags.data() + first, count}};
  }
  [[nodiscard]] const Margin& margin(Index i) const { return margins_[i]; }

 private:
  /// Values within this share of the numbers that they were computed from count as equal.
  static constexpr double kRounding = 0x1p-49;
  /// A scan adds at most the row's width and this many pairs, so that memory follows the mask.
  static constexpr Offset kMostAdded = 64;

  struct Block {
    void resize(Offset size) {
      columns.resize(size);
      scores.resize(size);
      flags.resize(size);
    }

    Index first_row = 0;
    std::vector<Offset> start{0};
    linalg::Buffer<Index> columns;
    linalg::Buffer<double> scores;
    linalg::Buffer<std::uint8_t> flags;
  };
  struct Listing;
  struct Pricing;

  /// Finds the pairs to list first, and returns the row's ceiling.
  double select(Index i, const linalg::Row& row, const Listing& listing, linalg::Hits& hits) const;
  /// Without `drawn` flags, the hits above zero are chosen.
  void append(Index i, const linalg::Row& row, const linalg::Hits& hits, const std::uint8_t* drawn,
              Block& list) const;
  std::int64_t choose_in_row(int block, Index i, const Pricing& pricing);
  /// Moves the ceilings to new prices.
  void raise_ceilings(const Pricing& pricing);
  /// Lists what a row whose ceiling is too high has above, or near, its chosen pairs.
  void scan_row(int block, Index i, const linalg::Row& scores, const Pricing& pricing,
                linalg::Hits& hits, std::vector<Addition>& additions);
  /// Adds the best unlisted hits that are above the row's ceiling, which rises if they are too
  /// many.
  void admit(int block, Index i, const linalg::Source& source, const linalg::Row& scores,
             const Pricing& pricing, linalg::Hits& hits, std::vector<Addition>& additions);

  const Problem& problem_;
  linalg::Blocks blocks_;
  std::vector<Block> lists_;
  std::vector<Margin> margins_;
  std::vector<double> ceiling_prices_;  ///< The prices at which the ceilings hold.
  double depth_;  ///< How far below its threshold a row is listed, for a usual key.
  bool tied_;
};

}  // namespace maskopt::balancing
