#include "balance/estimate.hpp"

#include <algorithm>
#include <cmath>

#include "balance/samples.hpp"
#include "balance/shortlist.hpp"

namespace maskopt::balancing {
namespace {

// Free edges for each key on the last band. Fewer would leave the Hessian in pieces.
constexpr double kLastDegree = 8;
// Edges that it may leave misplaced at far keys. Each costs the core a search of all its arcs.
constexpr double kLastLeftover = 50;
// With more rows than this for each key, a pass costs more than the exact core saves by it, and
// the last band is wider.
constexpr double kTallness = 4;
// Past this many keys for each query, a problem is tuned no further for its width.
constexpr double kLargestWideness = 8;
// Free edges for each key at which long rows give way to a shortlist,
constexpr double kShortlistDegree = 60;
// if the list is this much shorter: gathering a price costs about as many reads in a row.
constexpr double kGatherCost = 10;
// After this many lists, whole passes are the quicker way.
constexpr int kMostShortlists = 3;
// The first lists of Q·Kᵀ are drawn on enough rows to give each key this load.
constexpr double kListedLoad = 16;
// A tall problem starts on this many rows for each key, if those are at most a quarter of its rows.
constexpr Offset kRowsPerKey = 16;
// A warm start's first band, as a share of a cold start's.
constexpr double kWarmBand = 0.06;

/// Returns false, and leaves the estimate as it was, if the lists do not settle the prices.
/// A list holds only some of the ties, so it cannot settle them either.
bool follow_shortlists(const Problem& problem, const Leg& first, const Leg& last,
                       Estimate& estimate) {
  Estimate trial = estimate;
  if (problem.source->computed() && problem.warm_start.empty()) {
    // Lists drawn at a sample's prices miss pairs that matter, so the first are drawn on few rows.
    const double load = static_cast<double>(problem.total_width) / busy_keys(problem);
    const auto stride = static_cast<Index>(std::clamp(load / kListedLoad, 1.0, 8.0));
    for (int lists = 0; lists < 2; ++lists) {
      follow_shortlist(problem, {"sample", first.free_edges / stride, 0.1, 0.3}, stride, trial);
    }
  }
  const double band = trial.band;
  for (int lists = 0; lists < kMostShortlists; ++lists) {
    const bool settled = follow_shortlist(problem, last, 1, trial);
    if (trial.tied) break;
    if (settled) {
      estimate = std::move(trial);
      return true;
    }
    // Prices are still far off, which calls for the wide band again.
    trial.band = band;
  }
  return false;
}

/// Follows the path to its end on all rows, by way of shortlists where those are much the cheaper.
void finish_path(const Problem& problem, Estimate& estimate) {
  const linalg::Source& source = *problem.source;
  const Degrees<float> degrees = real_degrees(problem);
  const double keys = busy_keys(problem);
  const double tallness = std::max(1.0, problem.rows() / (kTallness * problem.keys()));
  const Leg first{"newton", kShortlistDegree * keys, 0.1, 0.5};
  const Leg last{"newton", kLastDegree * keys * std::sqrt(tallness) / wideness(problem), 0.1, 0.8,
                 kLastLeftover * tallness * wideness(problem)};
  std::ranges::fill(estimate.key_spacing, 0);
  const bool many_ties = std::exchange(estimate.tied, false);

  bool done = false;
  const double listed =
      static_cast<double>(problem.total_width) + first.free_edges + 32.0 * problem.rows();
  if (source.computed() && !many_ties && !problem.nested) {
    done = follow_shortlists(problem, first, last, estimate);
  } else if (!many_ties && kGatherCost * listed < static_cast<double>(source.pairs())) {
    const bool settled = follow_path(problem, source, degrees, first, estimate).settled;
    done = !settled || estimate.tied || follow_shortlists(problem, first, last, estimate);
  }
  if (!done) {
    const Arrival arrival = follow_path(problem, source, degrees, last, estimate);
    sweep_keys(source, indices(0, problem.rows()), false, arrival.lagging, estimate);
  }
  // Prices too many bands from the scores overflow float32 along the way.
  if (!as_array(estimate.prices).allFinite() || !as_array(estimate.thresholds).allFinite() ||
      !as_array(estimate.key_spacing).allFinite()) {
    estimate = zero_prices(problem, estimate.band);
  }
  if (problem.align) problem.align(estimate);
}

}  // namespace

Degrees<float> real_degrees(const Problem& problem) {
  const auto& [width, min_load, max_load] = problem.degrees;
  return {{width.begin(), width.end()},
          {min_load.begin(), min_load.end()},
          {max_load.begin(), max_load.end()}};
}

void scale_loads(Degrees<float>& degrees, Index key, double share) {
  degrees.min_load[key] *= static_cast<float>(share);
  degrees.max_load[key] *= static_cast<float>(share);
}

double busy_keys(const Problem& problem) {
  return static_cast<double>(std::min<Offset>(problem.keys(), problem.total_width));
}

double wideness(const Problem& problem) {
  return std::clamp(busy_keys(problem) / std::max(problem.queries, 1), 1.0, kLargestWideness);
}

Estimate estimate_prices(const Problem& problem) {
  Estimate estimate = starting_point(problem);
  if (problem.total_width == 0) return estimate;
  const auto some_rows = kRowsPerKey * problem.keys();
  if (!problem.warm_start.empty()) {
    estimate.band *= kWarmBand;
  } else if (problem.nested) {
    // A sample would misjudge the slack rows.
  } else if (4 * some_rows <= problem.rows()) {
    start_on_some_rows(problem, static_cast<Index>(some_rows), estimate);
  } else if (problem.source->computed()) {
    start_on_some_pairs(problem, estimate);
  }
  finish_path(problem, estimate);
  return estimate;
}

}  // namespace maskopt::balancing
