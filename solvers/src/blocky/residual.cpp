// Subtracting σ from an entry r lowers its square by 2σr − 1. So a row gains from joining a
// rectangle twice its sum of σr over the rectangle's columns, less their number; likewise a column.
// The loops over entries avoid branches, each of which would be a coin toss.
#include "blocky/residual.hpp"

#include <algorithm>
#include <utility>

#include "maskopt/linalg/random.hpp"

namespace maskopt::blocky {
namespace {

// Labels seldom change after this many turns.
constexpr int kMostTurns = 5;

std::vector<Index> weights(const Pattern& members, bool weighted) {
  std::vector<Index> result(members.rows, 1);
  for (Index i = 0; weighted && i < members.rows; ++i) {
    result[i] = static_cast<Index>(members.row(i).size());
  }
  return result;
}

}  // namespace

Residual::Residual(const Twins& mask, bool weighted, const Team& team)
    : rows_(mask.core.rows),
      row_weight_(weights(mask.row_members, weighted)),
      col_weight_(weights(mask.col_members, weighted)),
      seen_at_(mask.core.cols, -1),
      tally_(mask.core.rows + mask.core.cols + 1),
      pace_(team) {
  for (Index i = 0; i < mask.core.rows; ++i) {
    pace_(std::ssize(mask.core.row(i)));
    rows_[i].reserve(mask.core.row(i).size());
    for (const Index column : mask.core.row(i)) rows_[i].push_back({column, 1});
  }
}

Labels Residual::blank(Index sign) const {
  return {sign, 0, std::vector<Index>(rows_.size(), -1),
          std::vector<Index>(col_weight_.size(), -1)};
}

void Residual::add(const Labels& term, Index times) {
  const Pattern sides = group_by_label(term.cols, term.count);
  const Index change = times * term.sign;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const Index label = term.rows[i];
    if (label < 0) continue;
    std::vector<Entry>& row = rows_[i];
    pace_(std::ssize(row));
    merged_.resize(std::max(merged_.size(), row.size() + sides.row(label).size() + 1));
    // The count of work differs for each row that is visited, so it serves to mark the columns.
    const Offset now = work_ += std::ssize(row) + 1;
    Entry* next = merged_.data();
    for (const auto [column, value] : row) {
      seen_at_[column] = now;
      *next = {column, value + change * static_cast<Index>(term.cols[column] == label)};
      next += static_cast<int>(next->value != 0);
    }
    for (const Index column : sides.row(label)) {
      *next = {column, change};
      next += static_cast<int>(seen_at_[column] != now);
    }
    row.assign(merged_.data(), next);
  }
}

std::vector<Index> Residual::order_rows(Index sign, Order order, std::uint64_t seed) {
  std::vector<std::pair<double, Index>> keyed;
  for (Index i = 0; i < std::ssize(rows_); ++i) {
    pace_(std::ssize(rows_[i]));
    Offset mass = 0;
    for (const auto [column, value] : rows_[i]) {
      mass += Offset{col_weight_[column]} * std::max(0, sign * value);
    }
    // From 1 to 2, which shuffles rows of like weight.
    const double jitter = 1 + 0x1p-64 * static_cast<double>(linalg::scramble((seed << 26U) + i));
    const double weight = order == Order::heaviest_first ? static_cast<double>(mass) : 1;
    if (mass > 0) keyed.emplace_back(-jitter * weight, i);
  }
  pace_.sort(keyed);
  std::vector<Index> rows(keyed.size());
  std::ranges::transform(keyed, rows.begin(), &std::pair<double, Index>::second);
  return rows;
}

Residual::Choice Residual::best_rectangle(const Labels& term, Index i,
                                          std::span<const Offset> width) {
  const Index* const labels = term.cols.data();
  Offset* const tally = tally_.data();
  for (const auto [column, value] : rows_[i]) {
    tally[labels[column] + 1] += Offset{col_weight_[column]} * value;
  }
  tally[0] = 0;
  // A row that loses nothing joins, since that lets the search drift along a plateau.
  Choice best{-1, -1};
  const auto offer = [&](Index label) {
    const Offset gain =
        Offset{2} * term.sign * std::exchange(tally[label + 1], 0) - width[label + 1];
    best.label = gain > best.gain ? label : best.label;
    best.gain = std::max(gain, best.gain);
  };
  if (term.count < std::ssize(rows_[i])) {
    for (Index label = 0; label < term.count; ++label) offer(label);
  } else {
    for (const Entry& entry : rows_[i]) offer(labels[entry.column]);
  }
  return best;
}

Offset Residual::gain_alone(const Labels& term, Index i) const {
  Offset gain = 0;
  for (const auto [column, value] : rows_[i]) {
    const Offset weight = col_weight_[column] * static_cast<Index>(term.cols[column] < 0);
    gain += weight * std::max(0, 2 * term.sign * value - 1);
  }
  return gain;
}

void Residual::choose_rows(Labels& term, std::span<const Index> order, bool may_start) {
  // Shifted by one, like the tally. No row gains from joining the columns without a label.
  std::vector<Offset> width(term.count + 1);
  for (std::size_t j = 0; j < term.cols.size(); ++j) width[term.cols[j] + 1] += col_weight_[j];
  width[0] = 1;
  std::ranges::fill(term.rows, -1);
  for (const Index i : order) {
    const Choice best = best_rectangle(term, i, width);
    term.rows[i] = best.label;
    work_ += std::ssize(rows_[i]) + 1;
    pace_(std::ssize(rows_[i]));
    if (!may_start || gain_alone(term, i) <= std::max<Offset>(best.gain, 0)) continue;
    term.rows[i] = term.count++;
    width.push_back(0);
    for (const auto [column, value] : rows_[i]) {
      if (term.cols[column] >= 0 || term.sign * value < 0) continue;
      term.cols[column] = term.rows[i];
      width.back() += col_weight_[column];
    }
  }
}

void Residual::choose_columns(Labels& term, double penalty) {
  const Pattern sides = group_by_label(term.rows, term.count);
  std::vector<Offset> best(term.cols.size());
  std::ranges::fill(term.cols, -1);
  for (Index label = 0; label < term.count; ++label) {
    Offset height = 0;
    Offset entries = 0;
    for (const Index i : sides.row(label)) {
      const Offset weight = Offset{term.sign} * row_weight_[i];
      height += row_weight_[i];
      for (const auto [column, value] : rows_[i]) tally_[column] += weight * value;
      entries += std::ssize(rows_[i]);
    }
    work_ += entries;
    pace_(entries);
    const auto offer = [&](Index column) {
      const Offset gain = 2 * std::exchange(tally_[column], 0) - height;
      term.cols[column] += (label - term.cols[column]) * static_cast<Index>(gain > best[column]);
      best[column] = std::max(gain, best[column]);
    };
    if (std::ssize(best) < entries) {
      for (Index column = 0; column < std::ssize(best); ++column) offer(column);
      continue;
    }
    for (const Index i : sides.row(label)) {
      for (const Entry& entry : rows_[i]) offer(entry.column);
    }
  }
  // Rectangles that do not earn their penalty go, and the others are numbered afresh.
  std::vector<double> gains(term.count, -penalty);
  for (std::size_t j = 0; j < best.size(); ++j) {
    if (term.cols[j] >= 0) gains[term.cols[j]] += static_cast<double>(best[j] * col_weight_[j]);
  }
  std::vector<Index> renamed(term.count + 1, -1);
  term.count = 0;
  term.gain = 0;
  for (std::size_t label = 0; label < gains.size(); ++label) {
    if (gains[label] <= 0) continue;
    renamed[label + 1] = term.count++;
    term.gain += gains[label];
  }
  for (Index& label : term.rows) label = renamed[label + 1];
  for (Index& label : term.cols) label = renamed[label + 1];
  work_ += std::ssize(term.rows) + std::ssize(term.cols);
}

void Residual::fit(Labels& term, double penalty, Order order, std::uint64_t seed) {
  const std::vector<Index> rows = order_rows(term.sign, order, seed);
  double before = 0;
  for (int turn = 0; turn < kMostTurns; ++turn) {
    choose_rows(term, rows, turn + 1 < kMostTurns);
    choose_columns(term, penalty);
    if (term.gain <= before) return;
    before = term.gain;
  }
}

Offset Residual::squared_norm() const {
  Offset total = 0;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    for (const auto [column, value] : rows_[i]) {
      total += Offset{row_weight_[i]} * col_weight_[column] * value * value;
    }
  }
  return total;
}

bool Residual::is_zero() const {
  return std::ranges::all_of(rows_, [](const std::vector<Entry>& row) { return row.empty(); });
}

Offset Residual::entries() const {
  Offset total = 0;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    for (const Entry& entry : rows_[i]) total += Offset{row_weight_[i]} * col_weight_[entry.column];
  }
  return total;
}

}  // namespace maskopt::blocky
