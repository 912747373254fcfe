#include "balance/blocked.hpp"

#include <algorithm>
#include <stdexcept>

#include "maskopt/linalg/random.hpp"

namespace maskopt::balancing {
namespace {

// Swaps this many times dearer than the cheapest stay out. They may use a stand-in for
// "forbidden", and one path through such a score would cost the prices their precision.
constexpr double kDearest = 1e3;
// The number of pairs that a row offers doubles with each attempt, up to 2 to this power.
constexpr int kMostDoublings = 4;
// From this attempt on, the way out is taken to be a long chain of swaps.
constexpr int kChainFrom = 3;

/// What a row may offer.
struct Quota {
  std::size_t drops;
  std::size_t gains;
  double dearest = kInfinity;  ///< For a whole swap.
};

struct Offer {
  Candidates::Addition pair;
  double cost;  ///< Of its cheapest swap.
};

struct Part {
  std::vector<Offer> offers;
  std::vector<Index> giving;  ///< Rows that have a chosen pair on the giving side.
  std::vector<Index> taking;  ///< Rows that have an unchosen pair on the taking side.
  double cheapest = kInfinity;
  bool any_swap = false;

  [[nodiscard]] std::vector<Candidates::Addition> pairs_within(double dearest) const {
    std::vector<Candidates::Addition> pairs;
    for (const Offer& offer : offers) {
      if (offer.cost <= dearest) pairs.push_back(offer.pair);
    }
    return pairs;
  }
};

void keep_cheapest(std::vector<Offer>& offers, std::size_t count) {
  if (offers.size() <= count) return;
  std::ranges::nth_element(offers, offers.begin() + static_cast<Offset>(count), {}, &Offer::cost);
  offers.resize(count);
}

/// A row's chosen pairs at keys that give, each costing its value.
std::vector<Offer> find_drops(Index i, const Candidates::Row& listed,
                              const std::vector<double>& prices, const linalg::Prices& taking) {
  std::vector<Offer> drops;
  drops.reserve(listed.columns.size());
  for (std::size_t k = 0; k < listed.columns.size(); ++k) {
    const Index j = listed.columns[k];
    if (taking.wide[j] < kInfinity || (listed.flags[k] & Candidates::kChosen) == 0) continue;
    drops.push_back({{i, j, listed.scores[k], Candidates::kInCore}, listed.scores[k] - prices[j]});
  }
  return drops;
}

/// Finds one row's swaps from a key that gives to one that takes. Giving keys have an infinite
/// price in `taking`.
void offer_swaps(const linalg::Source& source, const std::vector<double>& prices,
                 const linalg::Prices& taking, const Quota& quota, Index i,
                 const linalg::Row& scores, const Candidates::Row& listed, linalg::Hits& hits,
                 Part& part) {
  // Until both sides are known, `cost` is the value given up, or minus the value gained.
  std::vector<Offer> drops = find_drops(i, listed, prices, taking);
  std::vector<Offer> gains;
  linalg::scan(scores, taking, linalg::kAllAllowed, -1, hits);
  const double least_drop = drops.empty() ? 0 : std::ranges::min(drops, {}, &Offer::cost).cost;
  double dearest_gain = quota.dearest - least_drop;
  // Each row starts at its own place, so that rows with tied scores offer different keys.
  const Offset first = hits.count == 0 ? 0 : static_cast<Offset>(linalg::scramble(i) % hits.count);
  std::rotate(hits.positions.begin(), hits.positions.begin() + first,
              hits.positions.begin() + hits.count);
  for (const Index at : std::span(hits.positions).first(hits.count)) {
    const Index j = scores.column(at);
    const double cost = prices[j] - scores.value(at);
    if (cost >= dearest_gain) continue;
    const auto known = std::ranges::lower_bound(listed.columns, j);
    if (known != listed.columns.end() && *known == j &&
        (listed.flags[known - listed.columns.begin()] & Candidates::kChosen) != 0)
      continue;
    gains.push_back({{i, at, 0, Candidates::kInCore}, cost});
    if (drops.empty()) break;
    if (gains.size() < 2 * quota.gains + 8) continue;
    keep_cheapest(gains, quota.gains);
    dearest_gain = std::ranges::max(gains, {}, &Offer::cost).cost;
  }
  if (!drops.empty()) part.giving.push_back(i);
  if (!gains.empty()) part.taking.push_back(i);
  if (drops.empty() || gains.empty()) return;

  keep_cheapest(drops, quota.drops);
  keep_cheapest(gains, quota.gains);
  for (auto& [pair, cost] : gains) {
    const Index at = std::exchange(pair.column, scores.column(pair.column));
    source.exact(i, scores, {&at, 1}, &pair.score);
    cost = prices[pair.column] - pair.score;
  }
  const double least_gain = std::ranges::min(gains, {}, &Offer::cost).cost;
  const Offset own = std::ssize(part.offers);
  for (const auto& [pair, cost] : drops) part.offers.push_back({pair, cost + least_gain});
  for (const auto& [pair, cost] : gains) part.offers.push_back({pair, cost + least_drop});
  std::sort(part.offers.begin() + own, part.offers.end(),
            [](const Offer& a, const Offer& b) { return a.pair.column < b.pair.column; });
  part.cheapest = std::min(part.cheapest, least_drop + least_gain);
  part.any_swap = true;
}

/// With no swap across the border, the closed keys already carry the least, or the most, that any
/// mask can give them.
Infeasibility prove_infeasible(const Problem& problem, const graph::Flow& flow,
                               const std::vector<Part>& parts, Candidates& candidates) {
  const bool too_full = flow.blocked == graph::Flow::Blocked::excess;
  Infeasibility proof{.short_side =
                          too_full ? Infeasibility::Side::rows : Infeasibility::Side::keys};
  std::int64_t load = 0;
  for (int b = 0; b < std::ssize(parts); ++b) {
    const auto& rows = too_full ? parts[b].giving : parts[b].taking;
    proof.rows.insert(proof.rows.end(), rows.begin(), rows.end());
    for (Index i = candidates.blocks().begin(b); i < candidates.blocks().end(b); ++i) {
      const auto listed = candidates.row(b, i);
      for (std::size_t k = 0; k < listed.columns.size(); ++k) {
        load += listed.flags[k] & Candidates::kChosen & flow.closed[listed.columns[k]];
      }
    }
  }
  std::int64_t bound = 0;
  for (Index j = 0; j < problem.keys(); ++j) {
    if (flow.closed[j] == 0) continue;
    proof.keys.push_back(j);
    bound += too_full ? problem.degrees.max_load[j] : problem.degrees.min_load[j];
  }
  std::int64_t width = 0;
  for (const Index i : proof.rows) width += problem.degrees.width[i];
  proof.need = too_full ? width : bound;
  proof.room = too_full ? bound + width - load : load;
  if (proof.need <= proof.room) throw std::logic_error("a proof of infeasibility does not hold");
  return proof;
}

/// Goes through the rows one by one, and closes the far key of each swap as it is found. One pass
/// then follows a chain that runs in the rows' order, as those of causal masks and windows do.
void follow_chain(const Problem& problem, const std::vector<double>& prices, bool too_full,
                  bool backwards, double dearest, std::vector<double> taking_prices,
                  Candidates& candidates) {
  const linalg::Prices taking(taking_prices);
  // A key is closed only once, so a row may offer all its far keys.
  const auto all = static_cast<std::size_t>(problem.keys());
  const Quota quota = too_full ? Quota{1, all, dearest} : Quota{all, 1, dearest};
  const linalg::Blocks& blocks = candidates.blocks();
  linalg::Hits hits(problem.source->longest_row());
  for (int turn = 0; turn < blocks.count; ++turn) {
    const int b = backwards ? blocks.count - 1 - turn : turn;
    std::vector<Index> rows = indices(blocks.begin(b), blocks.end(b));
    if (backwards) std::ranges::reverse(rows);
    std::vector<Candidates::Addition> additions;
    problem.source->visit(rows, [&](Index i, const linalg::Row& row) {
      problem.team.poll();
      Part part;
      offer_swaps(*problem.source, prices, taking, quota, i, row, candidates.row(b, i), hits, part);
      for (const Candidates::Addition& pair : part.pairs_within(dearest)) {
        additions.push_back(pair);
        taking_prices[pair.column] = too_full ? kInfinity : prices[pair.column];
      }
    });
    std::ranges::stable_sort(additions, {}, &Candidates::Addition::row);
    candidates.add(b, additions);
  }
}

}  // namespace

std::optional<Infeasibility> open_way_out(const Problem& problem, const std::vector<double>& prices,
                                          const graph::Flow& flow, double band, int attempt,
                                          Candidates& candidates) {
  const bool too_full = flow.blocked == graph::Flow::Blocked::excess;
  std::vector<double> taking_prices = prices;
  for (Index j = 0; j < problem.keys(); ++j) {
    if ((flow.closed[j] != 0) == too_full) taking_prices[j] = kInfinity;
  }
  const linalg::Prices taking(taking_prices);
  const std::size_t count = std::size_t{1}
                            << static_cast<unsigned>(std::min(attempt, kMostDoublings));
  const linalg::Blocks& blocks = candidates.blocks();
  std::vector<Part> parts(blocks.count);
  // With few takers only their columns are computed, and with few givers only their rows are read.
  std::vector<Index> takers = indices(0, problem.keys());
  std::erase_if(takers, [&](Index j) { return taking_prices[j] == kInfinity; });
  const bool few_takers = 2 * std::ssize(takers) < problem.keys();
  const auto narrowed =
      few_takers && problem.source->computed() ? problem.source->narrowed(takers) : nullptr;
  const linalg::Source& source = narrowed ? *narrowed : *problem.source;
  for (const bool every_row : {few_takers, true}) {
    problem.team.run(blocks.count, [&](int b) {
      std::vector<Index> rows = indices(blocks.begin(b), blocks.end(b));
      std::erase_if(rows, [&](Index i) {
        return !every_row && find_drops(i, candidates.row(b, i), prices, taking).empty();
      });
      linalg::Hits hits(source.longest_row());
      parts[b] = {};
      source.visit(rows, [&](Index i, const linalg::Row& row) {
        offer_swaps(source, prices, taking, {count, count}, i, row, candidates.row(b, i), hits,
                    parts[b]);
      });
    });
    if (std::ranges::any_of(parts, &Part::any_swap)) break;
    if (every_row) return prove_infeasible(problem, flow, parts, candidates);
  }

  const double cheapest = std::ranges::min_element(parts, {}, &Part::cheapest)->cheapest;
  const double dearest = kDearest * std::max(cheapest, band);
  if (!std::isfinite(dearest)) throw_overflow();
  problem.team.run(blocks.count, [&](int b) { candidates.add(b, parts[b].pairs_within(dearest)); });
  if (attempt < kChainFrom) return std::nullopt;
  for (const bool backwards : {false, true}) {
    follow_chain(problem, prices, too_full, backwards, dearest, taking_prices, candidates);
  }
  return std::nullopt;
}

}  // namespace maskopt::balancing
