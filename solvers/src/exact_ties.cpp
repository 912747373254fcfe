#include "exact_ties.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace maskopt {
namespace {

constexpr double kAbsent = std::numeric_limits<double>::infinity();
// A change below this share of the values is float64's own rounding.
constexpr double kRounding = 0x1p-46;
// Ties are exact if at most this share of the near swaps change the total. Few do where rounding
// has parted the copies of a key into two groups.
constexpr double kParted = 0.01;

}  // namespace

bool ties_are_exact(std::span<const Undecided> sample, Index cols, double near, double negligible) {
  std::vector<double> values(cols, kAbsent);
  double swaps = 0;
  double parted = 0;
  for (std::size_t row = 0; row < sample.size(); ++row) {
    const Undecided& one = sample[row];
    for (std::size_t k = 0; k < one.columns.size(); ++k) values[one.columns[k]] = one.values[k];
    for (const Undecided& other : sample.first(row)) {
      double before = kAbsent;
      for (std::size_t k = 0; k < other.columns.size(); ++k) {
        const double lead = values[other.columns[k]] - other.values[k];
        if (lead == kAbsent) continue;
        const double change = std::abs(lead - std::exchange(before, lead));
        if (change > near) continue;
        ++swaps;
        const double size = std::max(std::abs(lead), std::abs(other.values[k]));
        if (change > negligible + kRounding * size) ++parted;
      }
    }
    for (const Index j : one.columns) values[j] = kAbsent;
  }
  return parted <= kParted * swaps;
}

}  // namespace maskopt
