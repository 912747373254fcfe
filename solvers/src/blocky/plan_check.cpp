#include "blocky/plan_check.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <utility>

#include "blocky/mask.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::blocky {
namespace {

constexpr std::uint64_t kPrime = (std::uint64_t{1} << 61U) - 1;

std::uint64_t plus(std::uint64_t a, std::uint64_t b) {
  return a + b >= kPrime ? a + b - kPrime : a + b;
}

std::uint64_t times(std::uint64_t a, Offset factor) {
  std::uint64_t product = 0;
  for (Offset rest = std::abs(factor); rest > 0; rest /= 2, a = plus(a, a)) {
    if (rest % 2 == 1) product = plus(product, a);
  }
  return factor < 0 && product > 0 ? kPrime - product : product;
}

void require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(rule);
}

void check_disjoint(const BlockTerms& terms, const Pattern& sides, const char* name) {
  check_pattern(sides.view(), (std::string("the rectangles' ") + name + "s").c_str());
  std::vector<Index> last_term(sides.cols, -1);
  for (Index term = 0; term < terms.count(); ++term) {
    const Offset end = sides.row_start[terms.term_start[term + 1]];
    for (Offset at = sides.row_start[terms.term_start[term]]; at < end; ++at) {
      if (std::exchange(last_term[sides.columns[at]], term) != term) continue;
      throw std::invalid_argument("term " + std::to_string(term) + " uses " + name + " " +
                                  std::to_string(sides.columns[at]) + " twice");
    }
  }
}

std::vector<Index> rectangle_signs(const BlockTerms& terms) {
  std::vector<Index> signs;
  for (Index term = 0; term < terms.count(); ++term) {
    signs.resize(terms.term_start[term + 1], terms.signs[term]);
  }
  return signs;
}

}  // namespace

void check_terms(const BlockTerms& terms) {
  check_sides(terms.rows(), terms.cols());
  require(std::ranges::all_of(terms.signs, [](Index sign) { return sign == 1 || sign == -1; }),
          "a sign is neither 1 nor -1");
  const std::vector<Offset>& start = terms.term_start;
  require(start.size() == terms.signs.size() + 1 && start.front() == 0 &&
              start.back() == terms.rectangles() && std::ranges::is_sorted(start),
          "term_ptr must rise from 0 to the number of rectangles, with one more offset than signs");
  require(terms.col_sides.rows == terms.rectangles(), "row_ptr and col_ptr differ in length");
  check_disjoint(terms, terms.row_sides, "row");
  check_disjoint(terms, terms.col_sides, "column");
  const auto fits = [&](const std::vector<Index>& indices, Index limit) {
    return std::ssize(indices) == terms.residual_entries() &&
           std::ranges::all_of(indices, [&](Index index) { return index >= 0 && index < limit; });
  };
  require(fits(terms.residual_rows, terms.rows()) && fits(terms.residual_cols, terms.cols()),
          "the residual's lists differ in length, or hold an index out of range");
}

void check_agreement(const BlockTerms& terms, const linalg::Schedule& schedule) {
  require(schedule.rows == terms.rows() && schedule.cols == terms.cols(),
          "the schedule and the terms differ in shape");
  linalg::check_schedule(schedule);
  std::vector<std::uint64_t> value(terms.cols());
  for (Index j = 0; j < terms.cols(); ++j) value[j] = linalg::scramble(j) % kPrime;
  const auto sum_of = [&](std::span<const Index> inputs) {
    std::uint64_t sum = 0;
    for (const Index input : inputs) sum = plus(sum, value[input]);
    return sum;
  };
  std::vector<std::uint64_t> difference(terms.rows());
  for (Index s = 0; s < schedule.steps(); ++s) {
    value.push_back(sum_of(schedule.step(s)));
    if (schedule.targets[s] >= 0) difference[schedule.targets[s]] = times(value.back(), -1);
  }
  const std::vector<Index> signs = rectangle_signs(terms);
  for (Index r = 0; r < terms.rectangles(); ++r) {
    const std::uint64_t sum = times(sum_of(terms.col_sides.row(r)), signs[r]);
    for (const Index i : terms.row_sides.row(r)) difference[i] = plus(difference[i], sum);
  }
  for (Offset k = 0; k < terms.residual_entries(); ++k) {
    std::uint64_t& sum = difference[terms.residual_rows[k]];
    sum = plus(sum, times(value[terms.residual_cols[k]], terms.residual_values[k]));
  }
  const auto wrong = std::ranges::find_if(difference, [](std::uint64_t sum) { return sum != 0; });
  if (wrong == difference.end()) return;
  throw std::invalid_argument("the schedule and the terms disagree in row " +
                              std::to_string(wrong - difference.begin()));
}

Pattern add_up(const BlockTerms& terms, const Team& team) {
  // Entries that the rectangles may cover in all: a few seconds' work, and a few gigabytes.
  constexpr double kLargestArea = 1 << 30;
  double area = 0;
  for (Index r = 0; r < terms.rectangles(); ++r) {
    area += static_cast<double>(terms.row_sides.row(r).size() * terms.col_sides.row(r).size());
  }
  require(area <= kLargestArea, "the plan covers more than 2^30 entries, too many to list");
  const double most = std::min(area + static_cast<double>(terms.residual_entries()),
                               static_cast<double>(terms.rows()) * terms.cols());
  require_memory(most * sizeof(Index), "the list of the mask's entries");

  const std::vector<Index> signs = rectangle_signs(terms);
  const Pattern rectangles = transposed(terms.row_sides.view(), team);
  const Pattern residual = group_by_label(terms.residual_rows, terms.rows());
  Pattern mask{0, terms.cols()};
  mask.columns.reserve(static_cast<Offset>(most));
  Pacer pace(team);
  std::vector<Offset> sum(terms.cols());
  std::vector<Index> touched;
  const auto add = [&](Index column, Index value) {
    if (sum[column] == 0) touched.push_back(column);
    sum[column] += value;
  };
  for (Index i = 0; i < terms.rows(); ++i) {
    touched.clear();
    for (const Index r : rectangles.row(i)) {
      for (const Index column : terms.col_sides.row(r)) add(column, signs[r]);
    }
    for (const Index k : residual.row(i)) add(terms.residual_cols[k], terms.residual_values[k]);
    pace(std::ssize(touched));
    if (!std::ranges::is_sorted(touched)) std::ranges::sort(touched);
    for (const Index column : touched) {
      const Offset value = std::exchange(sum[column], 0);
      if (value == 1) mask.columns.push_back(column);
      if (value == 0 || value == 1) continue;
      throw std::invalid_argument("the plan adds up to " + std::to_string(value) + " at row " +
                                  std::to_string(i) + ", column " + std::to_string(column));
    }
    end_row(mask);
  }
  return mask;
}

}  // namespace maskopt::blocky
