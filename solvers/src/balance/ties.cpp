#include "balance/ties.hpp"

#include <algorithm>

#include "exact_ties.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::balancing {
namespace {

// A swap that changes the score by more bands than this is between pairs that are not tied at all.
constexpr double kNear = 0.1;
// Changes below this share of the first band cannot matter to the certificate.
constexpr double kNegligible = 1e-11;

std::vector<Undecided> sample_band(const linalg::Source& source, const Estimate& estimate) {
  std::vector<Index> rows = linalg::shuffled(source.rows(), 0);
  rows.resize(std::min(kComparedRows, source.rows()));
  const linalg::Prices prices(estimate.prices);
  const float reach = estimate.softness.reach;
  linalg::Hits hits(source.longest_row());
  std::vector<Undecided> sample;
  source.visit(rows, [&](Index i, const linalg::Row& row) {
    linalg::scan(row, prices, estimate.reduction(i, true), -reach, hits);
    Undecided& own = sample.emplace_back();
    for (Index k = 0; k < hits.count && std::ssize(own.columns) < kComparedColumns; ++k) {
      if (hits.values[k] < reach) own.columns.push_back(hits.positions[k]);
    }
    own.values.resize(own.columns.size());
    source.exact(i, row, own.columns, own.values.data());
    for (Index& at : own.columns) at = row.column(at);
  });
  return sample;
}

}  // namespace

bool ties_are_exact(const linalg::Source& source, const Estimate& estimate) {
  return maskopt::ties_are_exact(sample_band(source, estimate), source.cols(),
                                 kNear * estimate.band, kNegligible * estimate.bulk_band);
}

}  // namespace maskopt::balancing
