// Plans of random small masks, against loops over the mask's entries.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "dice.hpp"
#include "maskopt/solvers/aggregate.hpp"
#include "maskopt/solvers/decompose.hpp"

namespace maskopt::testing {
namespace {

template <class T>
struct Cells {
  Index rows;
  Index cols;
  std::vector<T> cells = std::vector<T>(Offset{rows} * cols);

  T& operator()(Index i, Index j) { return cells[i * cols + j]; }
  T operator()(Index i, Index j) const { return cells[i * cols + j]; }
  [[nodiscard]] Stack<const T> in() const { return {cells.data(), rows, cols}; }
  Stack<T> out() { return {cells.data(), rows, cols}; }
};
using Mask = Cells<int>;

template <class T, class Cell>
Cells<T> tabulate(Index rows, Index cols, const Cell& cell) {
  Cells<T> table{rows, cols};
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) table(i, j) = static_cast<T>(cell(i, j));
  }
  return table;
}

/// Noise, a dilated band, a union of rectangles or a few runs a row, sometimes with noise on top.
Mask random_mask(Dice& dice) {
  const Index side = dice.below(40) == 0 ? 100 : 16;
  const Index rows = dice.below(side);
  const Index cols = dice.below(side);
  const Index kind = dice.below(4);
  const double density = dice.share();
  const double flips = dice.below(3) == 0 ? 0.03 : 0;
  const std::array band{dice.between(-side, 0), dice.below(side), dice.between(1, 3)};
  const auto sides =
      tabulate<int>(2, side, [&](Index, Index) { return dice.below(32) & dice.below(32); });
  const auto ends = tabulate<int>(rows, 4, [&](Index, Index) { return dice.below(cols + 1); });
  return tabulate<int>(rows, cols, [&](Index i, Index j) {
    const std::array kinds{
        dice.share() < density, band[0] <= i - j && i - j <= band[1] && (i - j) % band[2] == 0,
        (sides(0, i) & sides(1, j)) != 0,
        (ends(i, 0) <= j && j < ends(i, 1)) || (ends(i, 2) <= j && j < ends(i, 3))};
    return kinds[kind] != (dice.share() < flips);
  });
}

/// With some entries repeated, and some rows out of order.
Pattern untidy_rows(const Mask& mask, Dice& dice) {
  Pattern pattern{mask.rows, mask.cols};
  for (Index i = 0; i < mask.rows; ++i) {
    for (Index j = 0; j < mask.cols; ++j) {
      pattern.columns.insert(pattern.columns.end(), mask(i, j) * (dice.below(9) == 0 ? 2 : 1), j);
    }
    if (dice.below(4) == 0)
      std::reverse(pattern.columns.begin() + pattern.row_start.back(), pattern.columns.end());
    pattern.row_start.push_back(pattern.edges());
  }
  return pattern;
}

Mask sum_of_rectangles(const BlockTerms& terms) {
  Mask sum{terms.rows(), terms.cols()};
  for (Index term = 0; term < terms.count(); ++term) {
    for (auto r = static_cast<Index>(terms.term_start[term]); r < terms.term_start[term + 1]; ++r) {
      for (const Index i : terms.row_sides.row(r)) {
        for (const Index j : terms.col_sides.row(r)) sum(i, j) += terms.signs[term];
      }
    }
  }
  return sum;
}

/// Small whole numbers, which add up exactly in any order.
template <class Real>
Cells<Real> whole_numbers(Index rows, Index cols, Dice& dice) {
  return tabulate<Real>(rows, cols, [&](Index, Index) { return dice.between(-2, 2); });
}

/// One row of the values and of the keys is poisoned, unless terms may subtract. The rows that
/// attend to it are not compared.
template <class Real>
bool products_match(const BlockPlan& plan, const Mask& matrix, const AggregateOptions& options,
                    Dice& dice) {
  const Index width = dice.between(1, dice.below(8) == 0 ? 150 : 20);
  const Index features = dice.between(1, 20);
  const auto queries = whole_numbers<Real>(matrix.rows, features, dice);
  auto keys = whole_numbers<Real>(matrix.cols, features, dice);
  auto values = whole_numbers<Real>(matrix.cols, width, dice);
  const Index bad = options.approximate || matrix.cols == 0 ? -1 : dice.below(matrix.cols);
  if (bad >= 0) {
    using Limits = std::numeric_limits<Real>;
    const Real poison =
        std::array{Limits::quiet_NaN(), Limits::infinity(), Real(1e30)}[dice.below(3)];
    std::fill_n(&values(bad, 0), width, poison);
    keys(bad, 0) = poison;
  }
  Cells<Real> sums{matrix.rows, width};
  Cells<Real> attended = sums;
  aggregate(plan, values.in(), sums.out(), options);
  linear_attention(plan, queries.in(), keys.in(), values.in(), attended.out(), options);

  const auto agrees = [&](const Cells<Real>& out, Index i, bool divides, const auto& weight_of) {
    std::vector<Real> row(width);
    Real total = 0;
    for (Index j = 0; j < matrix.cols; ++j) {
      if (matrix(i, j) == 0) continue;
      const Real weight = static_cast<Real>(matrix(i, j)) * weight_of(j);
      total += weight;
      for (Index c = 0; c < width; ++c) row[c] += weight * values(j, c);
    }
    return std::ranges::all_of(indices(0, width), [&](Index c) {
      // Signed parts are each divided before they are subtracted.
      const Real expected = divides ? (total == 0 ? 0 : row[c] / total) : row[c];
      return std::abs(out(i, c) - expected) <= (options.approximate && divides ? 1e-3 : 0);
    });
  };
  return std::ranges::all_of(indices(0, matrix.rows), [&](Index i) {
    if (bad >= 0 && matrix(i, bad) != 0) return !(std::abs(sums(i, 0)) < 1e20);
    const auto dot = [&](Index j) {
      Real sum = 0;
      for (Index f = 0; f < features; ++f) sum += queries(i, f) * keys(j, f);
      return sum;
    };
    return agrees(sums, i, options.mean, [](Index) { return Real{1}; }) &&
           agrees(attended, i, options.normalize, dot);
  });
}

TEST_CASE("random masks: terms, products, transposes and masked-out values") {
  for (int trial = 0; trial < trials(500); ++trial) {
    CAPTURE(trial);
    Dice dice(trial);
    const Mask mask = random_mask(dice);
    DecomposeOptions asked{.max_terms = dice.below(12), .threads = 1};
    if (dice.below(16) == 0) asked.rectangle_penalty = dice.below(3) * 1.5;
    const DecomposeResult result = decompose(untidy_rows(mask, dice).view(), asked);
    const BlockPlan plan = BlockPlan::from_members(result.plan.members());
    REQUIRE(result.entries == std::ranges::count(mask.cells, 1));
    REQUIRE(plan.row_reads() <= result.entries);
    REQUIRE(plan.terms().count() <= asked.max_terms);

    const BlockTerms& terms = plan.terms();
    const Mask rough = sum_of_rectangles(terms);
    Mask whole = rough;
    for (Offset k = 0; k < terms.residual_entries(); ++k) {
      whole(terms.residual_rows[k], terms.residual_cols[k]) += terms.residual_values[k];
    }
    REQUIRE(whole.cells == mask.cells);

    for (const bool transpose : {false, true}) {
      const AggregateOptions options{.transpose = transpose,
                                     .mean = dice.below(2) == 0,
                                     .normalize = dice.below(2) == 0,
                                     .approximate = dice.below(4) == 0,
                                     .threads = 1};
      Mask matrix = options.approximate ? rough : mask;
      if (transpose)
        matrix =
            tabulate<int>(mask.cols, mask.rows, [&](Index i, Index j) { return matrix(j, i); });
      REQUIRE((trial % 2 == 0 ? products_match<float> : products_match<double>)(plan, matrix,
                                                                                options, dice));
    }
  }
}

}  // namespace
}  // namespace maskopt::testing
