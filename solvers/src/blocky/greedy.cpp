#include <algorithm>
#include <utility>

#include "blocky/residual.hpp"
#include "blocky/terms.hpp"

namespace maskopt::blocky {
namespace {

// Entries visited before earlier terms are no longer refitted. Refitting saves a few terms but
// little room, so it goes on for longer when the fewest terms are wanted.
constexpr Offset kRefittingWork = 2'000'000;
constexpr Offset kThoroughRefittingWork = 50'000'000;
// After each new term, earlier ones are refitted in turn until this many entries are visited. On
// unions of rectangles, refitting them all saves one term in thirty and takes twice as long.
constexpr Offset kRefittingWorkATerm = 150'000;
// Shuffled starts pay only for the first terms, which are the large ones.
constexpr Offset kShuffledTerms = 8;
// Entries visited before no more terms are added: about a second.
constexpr Offset kMostWork = 400'000'000;
// Likewise rows and columns, summed over the terms. They decide in a large sparse mask.
constexpr Offset kMostLines = 2'000'000;

void add_side(Pattern& sides, std::span<const Index> twins, const Pattern& members) {
  for (const Index twin : twins) {
    std::ranges::copy(members.row(twin), std::back_inserter(sides.columns));
  }
  std::sort(sides.columns.begin() + sides.row_start.back(), sides.columns.end());
  end_row(sides);
}

/// The terms in the mask's own rows and columns.
Fit expand(const Twins& mask, const std::vector<Labels>& found, const Team& team) {
  Residual residual(mask, true, team);
  Fit fit{{{0, mask.row_members.cols}, {0, mask.col_members.cols}},
          {residual.squared_norm()},
          {residual.entries()}};
  BlockTerms& terms = fit.terms;
  for (const Labels& term : found) {
    const Pattern rows = group_by_label(term.rows, term.count);
    const Pattern cols = group_by_label(term.cols, term.count);
    for (Index label = 0; label < term.count; ++label) {
      add_side(terms.row_sides, rows.row(label), mask.row_members);
      add_side(terms.col_sides, cols.row(label), mask.col_members);
    }
    terms.signs.push_back(term.sign);
    terms.term_start.push_back(terms.rectangles());
    residual.add(term, -1);
    fit.errors.push_back(residual.squared_norm());
    fit.leftovers.push_back(residual.entries());
  }
  reserve_residual(terms, fit.leftovers.back());
  Pacer pace(team);
  for (Index twin = 0; twin < mask.core.rows; ++twin) {
    for (const Index i : mask.row_members.row(twin)) {
      for (const auto [column, value] : residual.row(twin)) {
        std::ranges::copy(mask.col_members.row(column), std::back_inserter(terms.residual_cols));
        terms.residual_values.resize(terms.residual_cols.size(), value);
      }
      pace(terms.residual_entries() - std::ssize(terms.residual_rows));
      terms.residual_rows.resize(terms.residual_cols.size(), i);
    }
  }
  return fit;
}

}  // namespace

Fit greedy_terms(const Twins& mask, const TermLimits& limits, int attempt, const Team& team) {
  // Some attempts aim only at the number of terms. That does not depend on how many twins a row
  // has, and gains nothing from the lower early errors that shuffled starts give.
  const bool minds_error = limits.penalty > 0 || attempt % 2 == 0;
  Residual residual(mask, minds_error, team);
  std::uint64_t seed = static_cast<std::uint64_t>(attempt) << 24U;
  const auto fitted = [&](Labels term, Order order = Order::heaviest_first) {
    residual.fit(term, limits.penalty, order, seed++);
    return term;
  };

  const Offset refitting_work = limits.penalty > 0 ? kRefittingWork : kThoroughRefittingWork;
  std::size_t turn = 0;
  std::vector<Labels> terms;
  const Offset most_terms =
      std::min<Offset>(limits.max_terms, 1 + kMostLines / (mask.core.rows + mask.core.cols + 1));
  while (std::ssize(terms) < most_terms && residual.work() < kMostWork) {
    Labels next = fitted(residual.blank(1));
    const auto offer = [&](Labels other) {
      if (other.gain > next.gain) next = std::move(other);
    };
    if (minds_error && std::ssize(terms) < kShuffledTerms) {
      offer(fitted(residual.blank(1), Order::shuffled));
    }
    offer(fitted(residual.blank(-1)));
    if (next.count == 0) break;
    residual.add(next, -1);
    terms.push_back(std::move(next));
    const Offset allowed = std::min(refitting_work, residual.work() + kRefittingWorkATerm);
    for (std::size_t left = terms.size(); left > 0; --left) {
      if (residual.work() > allowed || residual.is_zero()) break;
      turn = turn + 1 < terms.size() ? turn + 1 : 0;
      Labels& term = terms[turn];
      residual.add(term, 1);
      term = fitted(std::move(term));
      residual.add(term, -1);
    }
    std::erase_if(terms, [](const Labels& term) { return term.count == 0; });
  }
  return expand(mask, terms, team);
}

}  // namespace maskopt::blocky
