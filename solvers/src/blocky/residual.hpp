#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "blocky/mask.hpp"

namespace maskopt::blocky {

/// A term as a label for each row and column: equal labels make a rectangle, and -1 is none.
struct Labels {
  Index sign = 1;
  Index count = 0;
  std::vector<Index> rows;
  std::vector<Index> cols;
  /// How much it lowered the squared error plus the penalties, when it was last fitted.
  double gain = 0;
};

/// In which rows choose their rectangles. Heavy rows make good starts, unless they are like global
/// tokens, which would take every column for a thin rectangle.
enum class Order { heaviest_first, shuffled };

/// What the terms so far leave of a matrix whose rows and columns have weights, held sparse.
class Residual {
 public:
  struct Entry {
    Index column;
    Index value;
  };

  /// With `weighted`, a row or column of the core counts once for each twin that it stands for.
  Residual(const Twins& mask, bool weighted, const Team& team);

  /// Adds `times` × the term.
  void add(const Labels& term, Index times);
  [[nodiscard]] Labels blank(Index sign) const;

  /// Improves a term that is not yet subtracted: rows and columns take turns to choose their best
  /// rectangle, and rows without one start their own, in an order that `seed` varies.
  void fit(Labels& term, double penalty, Order order, std::uint64_t seed);

  [[nodiscard]] std::span<const Entry> row(Index i) const { return rows_[i]; }
  [[nodiscard]] Offset squared_norm() const;
  [[nodiscard]] bool is_zero() const;
  /// The weighted number of entries.
  [[nodiscard]] Offset entries() const;
  /// Entries visited so far.
  [[nodiscard]] Offset work() const { return work_; }

 private:
  struct Choice {
    Index label;
    Offset gain;
  };

  /// `width` holds the weight of each rectangle's columns, from position 1 on.
  Choice best_rectangle(const Labels& term, Index i, std::span<const Offset> width);
  /// What row i gains from a rectangle of its own, on the columns that are still free.
  [[nodiscard]] Offset gain_alone(const Labels& term, Index i) const;
  void choose_rows(Labels& term, std::span<const Index> order, bool may_start);
  void choose_columns(Labels& term, double penalty);
  std::vector<Index> order_rows(Index sign, Order order, std::uint64_t seed);

  std::vector<std::vector<Entry>> rows_;
  std::vector<Index> row_weight_;
  std::vector<Index> col_weight_;
  /// Room for `add`.
  std::vector<Entry> merged_;
  std::vector<Offset> seen_at_;
  /// Zero between uses. One for each column, or for each rectangle.
  std::vector<Offset> tally_;
  Offset work_ = 0;
  Pacer pace_;
};

}  // namespace maskopt::blocky
