#include "balance/nearest.hpp"

#include <algorithm>
#include <tuple>

#include "maskopt/linalg/random.hpp"
#include "maskopt/linalg/top.hpp"

namespace maskopt::balancing {
namespace {

// With fewer pairs on each side, some cluster of nodes would often have no cheap way in or out.
constexpr Index kNearest = 5;
// Each part of the rows finds every key's nearest anew, at about the cost of this many scores.
constexpr Offset kWorkPerKey = 64;
constexpr int kMostParts = 8;
// Pairs this many bands from turning may hold a stand-in for "forbidden", and stay out.
constexpr double kFarthest = 1e7;

using Addition = Candidates::Addition;

int block_of(const linalg::Blocks& blocks, Index row) {
  return static_cast<int>(((Offset{row} + 1) * blocks.count - 1) / blocks.rows);
}

struct Near {
  double distance;  ///< How far its key's price may move before the pair turns.
  Addition pair;
};

/// The nearest few of the pairs that are offered for each key.
class NearestOfKeys {
 public:
  NearestOfKeys(Index keys, double farthest)
      : pairs_(kRoom * keys), counts_(keys), bars_(keys, farthest) {}

  /// Only a pair nearer than this can still be among the key's nearest.
  [[nodiscard]] double bar(Index key) const { return bars_[key]; }

  void offer(const Near& near) {
    const Index key = near.pair.column;
    if (!(near.distance < bars_[key])) return;
    pairs_[kRoom * key + counts_[key]++] = near;
    if (counts_[key] == kRoom) nearest(key);
  }

  std::span<const Near> nearest(Index key) {
    const std::span own(&pairs_[kRoom * key], counts_[key]);
    if (counts_[key] <= kNearest) return own;
    std::ranges::nth_element(own, own.begin() + kNearest - 1, {}, &Near::distance);
    counts_[key] = kNearest;
    bars_[key] = own[kNearest - 1].distance;
    return own.first(kNearest);
  }

 private:
  static constexpr Offset kRoom = 2 * Offset{kNearest};

  linalg::Buffer<Near> pairs_;
  std::vector<Index> counts_;
  std::vector<double> bars_;
};

/// Goes through some rows, keeping each one's nearest pairs and offering the others to their keys.
class Search {
 public:
  Search(const Problem& problem, const linalg::Prices& prices, double band)
      : chosen(problem.keys(), kFarthest * band),
        others(problem.keys(), kFarthest * band),
        source_(*problem.source),
        prices_(prices),
        band_(band),
        bars_(prices.wide.begin(), prices.wide.end()),
        taken_(problem.keys()),
        hits_(source_.longest_row()) {
    as_array(bars_) -= kFarthest * band;
  }

  void add(Index i, const linalg::Row& row, const Candidates::Row& listed, Index width,
           double worst_chosen) {
    for (std::size_t k = 0; k < listed.columns.size(); ++k) {
      taken_[listed.columns[k]] = listed.flags[k] & Candidates::kChosen;
    }
    double best_other = -kInfinity;
    for (const Addition& pair :
         unchosen(i, row, chooser_.choose(row, width + kNearest, &prices_).positions)) {
      if (worst_chosen - value(pair) < kFarthest * band_) of_rows.push_back(pair);
      best_other = std::max(best_other, value(pair));
    }
    add_chosen(i, listed, best_other);

    linalg::scan(row, barred_, {worst_chosen, 1 / band_, true}, 0, hits_);
    for (const Addition& pair : unchosen(i, row, std::span(hits_.positions).first(hits_.count))) {
      others.offer({worst_chosen - value(pair), pair});
      bars_[pair.column] = prices_.wide[pair.column] - others.bar(pair.column);
    }
    for (const Index j : listed.columns) taken_[j] = 0;
  }

  std::vector<Addition> of_rows;
  NearestOfKeys chosen;
  NearestOfKeys others;

 private:
  [[nodiscard]] double value(const Addition& pair) const {
    return pair.score - prices_.wide[pair.column];
  }

  std::span<const Addition> unchosen(Index i, const linalg::Row& row,
                                     std::span<const Index> among) {
    positions_.clear();
    std::ranges::copy_if(among, std::back_inserter(positions_),
                         [&](Index at) { return taken_[row.column(at)] == 0; });
    scores_.resize(positions_.size());
    source_.exact(i, row, positions_, scores_.data());
    pairs_.clear();
    for (std::size_t k = 0; k < scores_.size(); ++k) {
      pairs_.push_back({i, row.column(positions_[k]), scores_[k], Candidates::kInCore});
    }
    return pairs_;
  }

  void add_chosen(Index i, const Candidates::Row& listed, double best_other) {
    pairs_.clear();
    for (std::size_t k = 0; k < listed.columns.size(); ++k) {
      if (taken_[listed.columns[k]] == 0) continue;
      pairs_.push_back({i, listed.columns[k], listed.scores[k], Candidates::kInCore});
      chosen.offer({value(pairs_.back()) - best_other, pairs_.back()});
    }
    const auto end = pairs_.begin() + std::min<Offset>(kNearest, std::ssize(pairs_));
    std::ranges::nth_element(pairs_, end, {}, [&](const Addition& pair) { return value(pair); });
    std::copy_if(pairs_.begin(), end, std::back_inserter(of_rows), [&](const Addition& pair) {
      return value(pair) - best_other < kFarthest * band_;
    });
  }

  const linalg::Source& source_;
  const linalg::Prices& prices_;
  double band_;
  std::vector<double> bars_;  ///< Prices at which a scan keeps what may be among a key's nearest.
  linalg::Prices barred_{bars_};
  std::vector<std::uint8_t> taken_;
  linalg::TopChooser chooser_;
  linalg::Hits hits_;
  std::vector<Index> positions_;
  std::vector<double> scores_;
  std::vector<Addition> pairs_;
};

/// The pairs that the searches found, in the candidates' blocks.
std::vector<std::vector<Addition>> gather(std::span<std::optional<Search>> searches, Index keys,
                                          const linalg::Blocks& blocks) {
  std::vector<std::vector<Addition>> additions(blocks.count);
  const auto admit = [&](const Addition& pair) {
    additions[block_of(blocks, pair.row)].push_back(pair);
  };
  for (const auto side : {&Search::chosen, &Search::others}) {
    NearestOfKeys& all = *searches[0].*side;
    for (Index j = 0; j < keys; ++j) {
      for (auto& search : searches.subspan(1)) {
        for (const Near& near : (*search.*side).nearest(j)) all.offer(near);
      }
      for (const Near& near : all.nearest(j)) admit(near.pair);
    }
  }
  for (const auto& search : searches) std::ranges::for_each(search->of_rows, admit);
  return additions;
}

}  // namespace

void admit_nearest(const Problem& problem, const std::vector<double>& prices, double band,
                   Candidates& candidates) {
  const linalg::Prices quoted(prices);
  const linalg::Blocks& blocks = candidates.blocks();
  // In random order, a pair is ever less likely to be among a key's nearest so far.
  std::vector<Index> rows = linalg::shuffled(problem.rows(), 0);
  std::erase_if(rows, [&](Index i) {
    return problem.degrees.width[i] == 0 || problem.degrees.width[i] == problem.allowed[i];
  });
  auto parts = linalg::Blocks::split(static_cast<Index>(rows.size()), problem.source->pairs(),
                                     kWorkPerKey * problem.keys());
  parts.count = std::min(parts.count, kMostParts);
  std::vector<std::optional<Search>> searches(parts.count);
  problem.team.run(parts.count, [&](int part) {
    Search& search = searches[part].emplace(problem, quoted, band);
    const std::span own(rows.data() + parts.begin(part), rows.data() + parts.end(part));
    problem.source->visit(own, [&](Index i, const linalg::Row& row) {
      problem.team.poll();
      search.add(i, row, candidates.row(block_of(blocks, i), i),
                 static_cast<Index>(problem.degrees.width[i]), candidates.margin(i).worst_chosen);
    });
  });

  auto additions = gather(searches, problem.keys(), blocks);
  problem.team.run(blocks.count, [&](int b) {
    const auto place = [&](const Addition& pair) {
      return Offset{pair.row} * problem.keys() + pair.column;
    };
    std::ranges::sort(additions[b], {}, place);
    const auto same = [&](const Addition& x, const Addition& y) { return place(x) == place(y); };
    additions[b].erase(std::unique(additions[b].begin(), additions[b].end(), same),
                       additions[b].end());
    candidates.add(b, additions[b]);
  });
}

}  // namespace maskopt::balancing
