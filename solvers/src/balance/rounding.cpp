#include "balance/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "balance/candidates.hpp"

namespace maskopt::balancing {
namespace {

// Chosen pairs, and as many others, that each row and key gives to the core. With fewer, some node
// would often have no way in or out.
constexpr float kCorePairs = 8;
// The loads need this many rows for each key to mend them; further rows only slow the simplex.
constexpr float kActiveRows = 3;
// A key's debt bends a chance by the share's slope for each edge; a row's, by this part of that.
constexpr float kRowSteering = 0.25F;
constexpr Index kStretch = 8;
// A key with less stiffness has about as few undecided pairs as the core would take anyway.
constexpr float kUntiedStiffness = 8;

}  // namespace

bool untied(const Estimate& estimate, Index key) {
  return estimate.key_stiffness[key] < kUntiedStiffness;
}

Rounding::Rounding(const Problem& problem, const Estimate& estimate)
    : flags(problem.source->longest_row()),
      problem_(problem),
      estimate_(estimate),
      top_(problem.source->longest_row(), estimate.softness),
      active_share_(std::min<float>(1, kActiveRows * problem.keys() / problem.rows())),
      owed_(problem.keys()),
      columns_(flags.size()),
      chosen_(flags.size()) {}

void Rounding::draw(Index i, const linalg::Row& row, linalg::Hits& hits) {
  const Offset width = problem_.degrees.width[i];
  const Index count = hits.count;
  top_.fill(hits, static_cast<float>(width));
  Index* positions = hits.positions.data();
  std::transform(positions, positions + count, columns_.begin(),
                 [row](Index at) { return row.column(at); });
  mend_width(count, width - choose(count, estimate_.noise_of(i)));

  // A slope is 4 × share × (1 − share), so these chances give each side kCorePairs on average.
  const float* lots = estimate_.noise_of(~i);
  const float rate = lots[count] < active_share_ ? 4 * kCorePairs : 0;
  const float row_crowd = top_.slope_sum;
  const float active_share = active_share_;
  const float* stiffness = estimate_.key_stiffness.data();
  const float* shares = top_.shares.data();
  const float* chosen = chosen_.data();
  const Index* columns = columns_.data();
  std::uint8_t* out = flags.data();
  Index kept = 0;
  for (Index k = 0; k < count; ++k) {
    const float crowd = std::min(row_crowd, active_share * stiffness[columns[k]]);
    const bool core = lots[k] * crowd < rate * std::abs(chosen[k] - shares[k]);
    const int flag = static_cast<int>(chosen[k]) + Candidates::kInCore * static_cast<int>(core);
    out[kept] = flag;
    positions[kept] = positions[k];
    kept += static_cast<Index>(flag != 0) |
            static_cast<Index>(stiffness[columns[k]] < kUntiedStiffness);
  }
  hits.count = kept;
}

Offset Rounding::choose(Index count, const float* lots) {
  const float* shares = top_.shares.data();
  const float* slopes = top_.slopes.data();
  Offset total = 0;
  float row_owed = 0;
  // The row's debt is settled a stretch at a time, so that the draws need not wait on one another.
  for (Index first = 0; first < count; first += kStretch) {
    float stretch_owed = 0;
    for (Index k = first, end = std::min(count, first + kStretch); k < end; ++k) {
      float& owed = owed_[columns_[k]];
      const float chance = shares[k] + slopes[k] * (owed + kRowSteering * row_owed);
      const int in = static_cast<int>(std::signbit(lots[k] - chance));
      const float debt = shares[k] - (chosen_[k] = static_cast<float>(in));
      owed += debt;
      stretch_owed += debt;
      total += in;
    }
    row_owed += stretch_owed;
  }
  return total;
}

void Rounding::mend_width(Index count, Offset missing) {
  const float sign = missing > 0 ? 1 : -1;
  for (Offset turns = std::abs(missing); turns > 0 && count > 0; --turns) {
    Index best = 0;
    float best_claim = -std::numeric_limits<float>::infinity();
    for (Index k = 0; k < count; ++k) {
      // Decided pairs come last, and those that are already on the wanted side never.
      const float claim =
          sign * (top_.shares[k] + top_.slopes[k] * owed_[columns_[k]] - 1024 * chosen_[k]);
      if (claim <= best_claim) continue;
      best = k;
      best_claim = claim;
    }
    if (sign * (chosen_[best] - 0.5F) > 0) return;
    chosen_[best] += sign;
    owed_[columns_[best]] -= sign;
  }
}

}  // namespace maskopt::balancing
