#include "transport/augment.hpp"

#include "maskopt/linalg/least.hpp"

namespace maskopt::transporting {
namespace {

// Searches may read so many rows for each that has been placed. Those for the last quarter of the
// rows are long even for random costs.
constexpr Offset kEarlyReads = 4;
constexpr Offset kLateReads = 50;
// And so many besides, which take as long as an auction's fixed costs. Uneven masses split a row
// over many searches, and seldom repay them.
constexpr Offset kFreeReads = 1500;
constexpr Offset kFreeUnevenReads = 250;
// Rows compete once more searches move the potentials than a few, plus one for so
// many rows. Random costs get there within a tenth of a pass.
constexpr Offset kFewContests = 4;
constexpr Offset kRowsPerContest = 50;
constexpr Offset kReadsPerPoll = 1024;

class Paths {
 public:
  Paths(const HeldRows& rows, VectorXd g, const Team& team)
      : rows_(rows),
        team_(team),
        g_(std::move(g)),
        open_g_(g_),
        room_(rows.masses.target),
        taken_(zero_potentials(room_)),
        distance_(rows.cols()),
        from_(rows.cols()),
        open_columns_((room_.array() > 0).count()),
        first_in_column_(rows.cols(), kNone),
        visits_(rows.rows()) {
    lots_.reserve(2 * (rows.rows() + rows.cols()));
    links_.reserve(lots_.capacity());
    settled_.reserve(rows.cols());
  }

  /// Sends the row's mass to columns with room. Returns false if none is within reach, or once
  /// `most_reads` rows have been read in all.
  bool place(Index i, Offset most_reads) {
    const double mass = rows_.masses.source[i];
    for (double left = mass; left > kLeftOver * mass && open_columns_ > 0;) {
      const Index end = search(i);
      if (end == kNone || reads_ > most_reads) return false;
      left -= send(i, end, left);
    }
    return true;
  }

  [[nodiscard]] Offset contests() const { return contests_; }
  [[nodiscard]] Iterate take() { return rows_.to_iterate(lots_, std::move(g_), team_); }

 private:
  static constexpr Index kNone = -1;

  struct Link {
    double cost;
    Index next_in_row;
    Index next_in_column;
  };
  struct Visit {
    Offset search = 0;
    Index lot = kNone;  ///< By which that search came to the row.
    Index first_lot = kNone;
  };

  linalg::Nearest relax(Index i, double offset) {
    if (++reads_ % kReadsPerPoll == 0) team_.poll();
    visits_[i].search = searches_;
    return linalg::relax(i, rows_[i], rows_.sign, offset,
                         {open_g_.data(), taken_.data(), distance_.data(), from_.data()});
  }

  /// The column of least distance − bar.
  [[nodiscard]] linalg::TwoLeast nearest_with(const VectorXd& bar) const {
    return linalg::two_least({distance_.data(), nullptr, rows_.cols()}, 1, bar.data());
  }

  /// Dijkstra's search for the nearest column with room. It leaves that path's reduced costs at 0.
  Index search(Index start) {
    ++searches_;
    distance_.setConstant(kInfinity);
    settled_.clear();
    linalg::Nearest nearest = relax(start, 0);
    while (nearest.distance < nearest.to_end) nearest = settle(nearest);
    if (!std::isfinite(nearest.to_end)) return kNone;
    if (!settled_.empty() && settled_[0].second < nearest.to_end) ++contests_;
    for (const auto& [j, distance] : settled_) open_g_[j] = g_[j] -= nearest.to_end - distance;
    return taken_[nearest.column] == 0 && distance_[nearest.column] == nearest.to_end
               ? nearest.column
               : nearest_with(taken_).position;
  }

  /// Goes on from a full column to the rows that fill it.
  linalg::Nearest settle(linalg::Nearest nearest) {
    const auto [distance, to_end, j] = nearest;
    settled_.emplace_back(j, distance);
    open_g_[j] = -kInfinity;
    distance_[j] = kInfinity;
    const Offset before = reads_;
    for (Index lot = first_in_column_[j]; lot != kNone && nearest.to_end > distance;
         lot = links_[lot].next_in_column) {
      const Index i = lots_[lot].row;
      if (lots_[lot].mass == 0 || visits_[i].search == searches_) continue;
      visits_[i].lot = lot;
      nearest = relax(i, distance - (links_[lot].cost - g_[j]));
    }
    if (reads_ > before) return nearest;
    ++reads_;
    const linalg::TwoLeast next = nearest_with(zeros_);
    return {next.least, to_end, next.position};
  }

  /// Sends as much of `most` as the path carries, and returns that.
  double send(Index start, Index end, double most) {
    const auto row_before = [&](Index j) { return static_cast<Index>(from_[j]); };
    double mass = std::min(most, room_[end]);
    for (Index i = row_before(end); i != start; i = row_before(lots_[visits_[i].lot].column)) {
      mass = std::min(mass, lots_[visits_[i].lot].mass);
    }
    for (Index j = end;;) {
      const Index i = row_before(j);
      lot_at(i, j).mass += mass;
      if (i == start) break;
      Lot& back = lots_[visits_[i].lot];
      back.mass = back.mass - mass > kLeftOver * back.mass ? back.mass - mass : 0;
      j = back.column;
    }
    room_[end] -= mass;
    if (room_[end] <= kLeftOver * rows_.masses.target[end]) {
      taken_[end] = -kInfinity;
      --open_columns_;
    }
    return mass;
  }

  Lot& lot_at(Index i, Index j) {
    for (Index lot = visits_[i].first_lot; lot != kNone; lot = links_[lot].next_in_row) {
      if (lots_[lot].column == j) return lots_[lot];
    }
    const auto lot = static_cast<Index>(lots_.size());
    links_.push_back({rows_.cost(i, j), std::exchange(visits_[i].first_lot, lot),
                      std::exchange(first_in_column_[j], lot)});
    return lots_.emplace_back(Lot{i, j, 0});
  }

  const HeldRows& rows_;
  const Team& team_;
  VectorXd g_;
  VectorXd open_g_;  ///< The same, with -inf at the columns that the search has settled.
  VectorXd room_;
  VectorXd taken_;
  VectorXd zeros_ = VectorXd::Zero(g_.size());
  VectorXd distance_;
  VectorXd from_;
  Offset open_columns_;
  std::vector<Lot> lots_;
  std::vector<Link> links_;  ///< One for each lot.
  std::vector<Index> first_in_column_;
  std::vector<Visit> visits_;
  std::vector<std::pair<Index, double>> settled_;  ///< Columns and their distances.
  Offset searches_ = 0;
  Offset contests_ = 0;
  Offset reads_ = 0;
};

}  // namespace

std::optional<Iterate> augment(const HeldRows& rows, bool promising, const Team& team) {
  // The columns' least costs would only hide ties in a tall problem.
  const bool assignment = is_assignment(rows.masses);
  Paths paths(
      rows,
      promising && assignment ? rows.column_minima(team) : zero_potentials(rows.masses.target),
      team);
  const Offset free_reads = assignment ? kFreeReads : kFreeUnevenReads;
  for (Offset i = 0; i < rows.rows(); ++i) {
    const bool late = 4 * i >= 3 * Offset{rows.rows()} && (assignment || 8 * paths.contests() < i);
    if (!paths.place(i, free_reads + i * (late ? kLateReads : kEarlyReads))) return std::nullopt;
    if (!promising && paths.contests() > kFewContests + i / kRowsPerContest) return std::nullopt;
  }
  return paths.take();
}

}  // namespace maskopt::transporting
