#include "transport/auction.hpp"

#include <algorithm>
#include <deque>

#include "exact_ties.hpp"
#include "maskopt/linalg/least.hpp"

namespace maskopt::transporting {
namespace {

// Each phase divides the margin by this. A steeper fall takes more bids than it saves in phases.
constexpr double kFall = 5;
// A phase that takes more bids than this for each row and column is in a price war, and raises its
// margin by that factor. The first phase looks for the scale of the prices, and does so sooner.
constexpr double kFirstBids = 3;
constexpr double kLaterBids = 20;
constexpr double kRise = 3;
// After so many rises in a row the scale was far off, as among tight clusters, and they steepen.
constexpr int kGentleRises = 2;
constexpr double kSteepRise = 10;
// With at most this many rows and columns, pivots finish sooner than a second phase.
constexpr double kFewNodes = 100;
// After so many rises in one phase there may be no plan. After that many in all, the pivots go on.
constexpr int kSuspectRises = 10;
constexpr int kMostRises = 64;
// Uneven masses leave crumbs, which would take most of the bids. So the pivots get up to the first
// share of each row, and up to the second of all the mass.
constexpr double kCrumb = 0.05;
constexpr double kAllCrumbs = 0.03;
// The phases end once the potentials still allow all but this share of the last plan, if the
// margin is below that share of the costs' scale. Below the last share, any plan is optimal.
constexpr double kSettled = 0.02;
constexpr double kCoarsestMargin = 0.02;
constexpr double kFinestMargin = 1e-11;
// They go on while rows have this many pairs within the margin, unless those are tied exactly.
constexpr Index kCrowd = 4;
// Nor can float64 add less than this share to the prices.
constexpr double kResolved = 1e-14;
// Margins and bids stay below this, so that prices are finite however many add up.
constexpr double kLargestStep = 1e292;
// In units of the costs' scale. A row with one good column would otherwise bid away all precision.
constexpr double kLongestBid = 1e3;
// A row is fetched while so many others bid.
constexpr std::size_t kRowsAhead = 3;
constexpr Offset kBidsPerPoll = 1024;

struct Holding : Lot {
  Index next;  ///< Of its row, or of those that are free.
  double cost;
  double bid;
};

/// Pivots are dear where many rows hang from each column, so less is left to them by this factor.
double squareness(const HeldRows& rows) {
  return std::min(1.0, static_cast<double>(rows.cols()) / rows.rows());
}

void fetch(const linalg::Row& row) {
  std::visit([](const auto* values) { __builtin_prefetch(values); }, row.values);
  __builtin_prefetch(row.columns);
}

/// Whether the margin hides costs that differ, among which pivots would be slow.
bool hides_choices(const HeldRows& rows, const VectorXd& g, double margin) {
  std::vector<Undecided> sample(std::min(kComparedRows, rows.rows()));
  const linalg::Blocks spread{rows.rows(), static_cast<int>(sample.size())};
  Offset pairs = 0;
  double size = 0;
  for (int k = 0; k < spread.count; ++k) {
    const Index i = spread.begin(k);
    const double ceiling = linalg::two_least(rows[i], rows.sign, g.data()).least + margin;
    Undecided& own = sample[k];
    for (Index at = 0; at < rows[i].length && std::ssize(own.columns) < kComparedColumns; ++at) {
      if (!(rows.cost(i, at) - g[rows[i].column(at)] < ceiling)) continue;
      own.columns.push_back(rows[i].column(at));
      size = std::max(size, std::abs(own.values.emplace_back(rows.cost(i, at))));
    }
    pairs += std::ssize(own.columns);
  }
  // Pivots are no slower among ties that float32 has rounded than among exact ones.
  const bool narrow = std::holds_alternative<const float*>(rows[0].values);
  const double negligible = std::max(kFinestMargin * rows.costs().scale(),
                                     narrow ? std::numeric_limits<float>::epsilon() * size : 0);
  return pairs >= kCrowd * spread.count && !ties_are_exact(sample, rows.cols(), margin, negligible);
}

class Market {
 public:
  Market(const HeldRows& rows, VectorXd g, double longest_bid, const Team& team)
      : rows_(rows),
        team_(team),
        longest_bid_(longest_bid),
        g_(std::move(g)),
        total_(rows.masses.source.sum()),
        unplaced_(total_),
        all_crumbs_(is_assignment(rows.masses) ? 0 : kAllCrumbs * squareness(rows) * total_),
        bidders_(rows.rows()),
        columns_(rows.cols()) {
    for (Index i = 0; i < rows.rows(); ++i) give_back(i, rows.masses.source[i]);
    for (Index j = 0; j < rows.cols(); ++j) columns_[j].room = rows.masses.target[j];
  }

  /// Says whether `count` bids placed all but crumbs.
  bool take_bids(double margin, double count) {
    for (; unplaced_ > all_crumbs_ && !waiting_.empty(); --count) {
      if (count <= 0) return false;
      if (++bids_ % kBidsPerPoll == 0) team_.poll();
      if (waiting_.size() > kRowsAhead) fetch(rows_[waiting_[kRowsAhead]]);
      const Index i = waiting_.front();
      waiting_.pop_front();
      bidders_[i].waiting = false;
      bid(i, margin);
    }
    return true;
  }

  /// Lowers every bid, and turns out those that no longer meet their column's price.
  void lower_bids(double amount) {
    for (Holding& holding : holdings_) holding.bid -= amount;
    for (Index j = 0; j < rows_.cols(); ++j) {
      Column& column = columns_[j];
      for (Entry& entry : column.heap) entry.bid -= amount;
      while (!column.heap.empty() && lowest(column).bid < -g_[j]) {
        unplaced_ += turn_out(column, kInfinity);
      }
    }
  }

  /// The share of an earlier plan on pairs that are now over a margin dearer than their rows' own.
  [[nodiscard]] double outdated(const std::vector<Holding>& earlier, double margin) const {
    // The pair that a row last outbid lies exactly one margin away.
    constexpr double kLeeway = 1.01;
    VectorXd own = VectorXd::Constant(rows_.rows(), kInfinity);
    for (const Holding& held : holdings_) {
      if (held.mass > 0) own[held.row] = held.cost - g_[held.column];
    }
    double mass = 0;
    for (const Holding& held : earlier) {
      if (held.cost - g_[held.column] > own[held.row] + kLeeway * margin) mass += held.mass;
    }
    return mass / total_;
  }

  [[nodiscard]] const std::vector<Holding>& holdings() const { return holdings_; }
  [[nodiscard]] std::vector<Lot> lots() const { return {holdings_.begin(), holdings_.end()}; }
  [[nodiscard]] const VectorXd& g() const { return g_; }
  [[nodiscard]] double unplaced() const { return std::max(0.0, unplaced_ / total_); }
  [[nodiscard]] Offset bids() const { return bids_; }

 private:
  static constexpr Index kNone = -1;

  struct Bidder {
    double excess = 0;
    Index first = kNone;
    bool waiting = false;
  };
  /// Its bid may lag behind the holding's, which only rises.
  struct Entry {
    double bid;
    Index holding;
    bool operator<(const Entry& other) const { return bid > other.bid; }
  };
  struct Column {
    double room;
    std::vector<Entry> heap;
  };

  void bid(Index i, double margin) {
    const linalg::Row& row = rows_[i];
    const auto [least, second, at] = linalg::two_least(row, rows_.sign, g_.data());
    if (!std::isfinite(least)) return;
    const Index j = row.column(at);
    Column& column = columns_[j];
    const double offer = std::min(second - least, longest_bid_) + margin - g_[j];
    const double mass = std::exchange(bidders_[i].excess, 0);
    const Index number = holding_at(i, j);
    Holding& holding = holdings_[number];
    if (holding.mass == 0) {
      holding.bid = offer;
      holding.cost = least + g_[j];
      column.heap.push_back({offer, number});
      std::push_heap(column.heap.begin(), column.heap.end());
    }
    holding.bid = std::max(holding.bid, offer);
    holding.mass += mass;
    column.room -= mass;
    unplaced_ -= mass;
    const double dust = kLeftOver * rows_.masses.target[j];
    while (column.room < -dust && !column.heap.empty()) unplaced_ += turn_out(column, -column.room);
    if (column.room <= dust && !column.heap.empty()) g_[j] = -lowest(column).bid;
  }

  /// The row's holding in the column, which is empty if it is new. Other empty ones are freed.
  Index holding_at(Index i, Index j) {
    for (Index* link = &bidders_[i].first; *link != kNone;) {
      Holding& holding = holdings_[*link];
      if (holding.column == j) return *link;
      if (holding.mass > 0) {
        link = &holding.next;
      } else {
        const Index next = std::exchange(holding.next, free_);
        free_ = std::exchange(*link, next);
      }
    }
    if (free_ == kNone) {
      free_ = static_cast<Index>(holdings_.size());
      holdings_.emplace_back().next = kNone;
    }
    const Index number = std::exchange(free_, holdings_[free_].next);
    holdings_[number] = {{i, j, 0}, std::exchange(bidders_[i].first, number)};
    return number;
  }

  Holding& lowest(Column& column) {
    std::vector<Entry>& heap = column.heap;
    while (heap[0].bid < holdings_[heap[0].holding].bid) {
      std::pop_heap(heap.begin(), heap.end());
      heap.back().bid = holdings_[heap.back().holding].bid;
      std::push_heap(heap.begin(), heap.end());
    }
    return holdings_[heap[0].holding];
  }

  /// Gives up to about `most` of the lowest bid's mass back to its row, and returns how much.
  double turn_out(Column& column, double most) {
    Holding& holding = lowest(column);
    const double mass = most < (1 - kLeftOver) * holding.mass ? most : holding.mass;
    holding.mass -= mass;
    column.room += mass;
    give_back(holding.row, mass);
    if (holding.mass == 0) {
      std::pop_heap(column.heap.begin(), column.heap.end());
      column.heap.pop_back();
    }
    return mass;
  }

  void give_back(Index i, double mass) {
    Bidder& bidder = bidders_[i];
    bidder.excess += mass;
    if (bidder.excess <= kCrumb * rows_.masses.source[i] || std::exchange(bidder.waiting, true)) {
      return;
    }
    waiting_.push_back(i);
    __builtin_prefetch(&rows_[i]);
  }

  const HeldRows& rows_;
  const Team& team_;
  double longest_bid_;
  VectorXd g_;  ///< Minus the prices.
  double total_;
  double unplaced_;
  double all_crumbs_;
  std::vector<Bidder> bidders_;
  std::vector<Column> columns_;
  std::vector<Holding> holdings_;
  Index free_ = kNone;
  std::deque<Index> waiting_;
  Offset bids_ = 0;
};

}  // namespace

Iterate auction(const Problem& problem, const HeldRows& rows, int level, const Duals& start,
                double margin) {
  const Team& team = problem.team;
  const double scale = rows.costs().scale();
  const double nodes = rows.rows() + rows.cols();
  Market market(rows, start.g.size() > 0 ? rows.column_side(start) : rows.column_minima(team),
                std::min(kLongestBid * scale, kLargestStep), team);
  margin = std::min(margin, kLargestStep);
  std::vector<Holding> earlier;
  for (int rises = 0;;) {
    const Offset bids = market.bids();
    const int earlier_rises = rises;
    while (rises < kMostRises &&
           !market.take_bids(margin, (bids == 0 ? kFirstBids : kLaterBids) * nodes)) {
      if (++rises == kSuspectRises) problem.require_feasible();
      const double rise = rises - earlier_rises > kGentleRises ? kSteepRise : kRise;
      margin = std::min(margin * rise, kLargestStep);
    }
    problem.record("auction", 0,
                   {.level = static_cast<double>(level),
                    .primal_residual = market.unplaced(),
                    .gap = margin * problem.total,
                    .bids = static_cast<double>(market.bids() - bids)});
    const bool settled = bids > 0 && margin < kCoarsestMargin * scale &&
                         market.outdated(earlier, margin) <= kSettled * squareness(rows) &&
                         !hides_choices(rows, market.g(), margin);
    const double finest = std::max(kFinestMargin * scale, kResolved * largest_finite(market.g()));
    if (settled || nodes <= kFewNodes || rises == kMostRises || !(margin > finest)) break;
    earlier = market.holdings();
    market.lower_bids(margin - margin / kFall);
    margin /= kFall;
  }
  Iterate found = rows.to_iterate(market.lots(), market.g(), team);
  found.blur = found.reach = margin;
  return found;
}

}  // namespace maskopt::transporting
