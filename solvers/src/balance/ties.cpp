#include "balance/ties.hpp"

#include <algorithm>
#include <cmath>

#include "maskopt/linalg/random.hpp"

namespace maskopt::balancing {
namespace {

// So many rows are compared with each other, at their first so many keys in the band.
constexpr Index kRows = 40;
constexpr Index kKeys = 48;
// A swap that changes the score by more bands than this is between pairs that are not tied at all.
constexpr double kNear = 0.1;
// Changes below this share of the first band, or of the scores, cannot matter to the certificate.
constexpr double kNegligible = 1e-11;
constexpr double kRounding = 0x1p-46;
// Ties are exact if at most this share of the near swaps change the score.
constexpr double kParted = 0.25;

struct Undecided {
  std::vector<Index> keys;
  std::vector<double> scores;
};

std::vector<Undecided> sample_band(const linalg::Source& source, const Estimate& estimate) {
  std::vector<Index> rows = linalg::shuffled(source.rows(), 0);
  rows.resize(std::min(kRows, source.rows()));
  const linalg::Prices prices(estimate.prices);
  const float reach = estimate.softness.reach;
  linalg::Hits hits(source.longest_row());
  std::vector<Undecided> sample;
  source.visit(rows, [&](Index i, const linalg::Row& row) {
    linalg::scan(row, prices, estimate.reduction(i, true), -reach, hits);
    Undecided& own = sample.emplace_back();
    for (Index k = 0; k < hits.count && std::ssize(own.keys) < kKeys; ++k) {
      if (hits.values[k] < reach) own.keys.push_back(hits.positions[k]);
    }
    own.scores.resize(own.keys.size());
    source.exact(i, row, own.keys, own.scores.data());
    for (Index& at : own.keys) at = row.column(at);
  });
  return sample;
}

}  // namespace

bool ties_are_exact(const linalg::Source& source, const Estimate& estimate) {
  const std::vector<Undecided> sample = sample_band(source, estimate);
  std::vector<double> scores(source.cols(), kInfinity);
  double near = 0;
  double parted = 0;
  for (auto one = sample.begin(); one != sample.end(); ++one) {
    as_array(scores)(one->keys) = as_array(one->scores);
    for (const Undecided& other : std::span(sample.begin(), one)) {
      double before = kInfinity;
      for (std::size_t k = 0; k < other.keys.size(); ++k) {
        const double lead = scores[other.keys[k]] - other.scores[k];
        if (lead == kInfinity) continue;
        const double change = std::abs(lead - std::exchange(before, lead));
        if (change > kNear * estimate.band) continue;
        ++near;
        const double size = std::max(std::abs(lead), std::abs(other.scores[k]));
        if (change > kNegligible * estimate.bulk_band + kRounding * size) ++parted;
      }
    }
    as_array(scores)(one->keys) = kInfinity;
  }
  return parted <= kParted * near;
}

}  // namespace maskopt::balancing
