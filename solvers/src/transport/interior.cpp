#include "transport/interior.hpp"

#include <algorithm>
#include <cmath>

#include "transport/path.hpp"

namespace maskopt::transporting {
namespace {

// Once the barrier is this share of the blur, pivots finish sooner than further steps would.
constexpr double kFinestBarrier = 3e-3;
constexpr double kCoarseBarrier = 1e-2;
constexpr double kEnoughResidual = 0.03;
// Nor is another step worth taking for fewer new edges a row than this.
constexpr double kFewAdded = 0.006;
// Steps that stall below this residual still leave pivots less to do than an auction would have.
constexpr double kPivotsResidual = 0.1;
// Steps between two pricings. A search of the tree costs more than a scan of a thousand columns.
constexpr int kPriceEvery = 2;
constexpr int kSpatialPriceEvery = 3;
// If so many steps do not halve the barrier, the pivots take over.
constexpr int kStalled = 8;
// A cold start spends more than that on its residual alone, and is there to be counted.
constexpr int kColdStalled = 32;

/// Whether the residual is above what attention heads leave after so many steps.
bool is_behind(int step, double residual) {
  constexpr int kFirstJudged = 3;
  constexpr int kMostSteps = 22;
  constexpr double kFirstResidual = 5;
  constexpr double kRate = 0.65;
  const double usual = kPivotsResidual + kFirstResidual * std::pow(kRate, step);
  return step >= kMostSteps || (step >= kFirstJudged && residual > usual);
}

}  // namespace

bool follow_central_path(const Problem& problem, const Pairs& pairs, const Masses& masses,
                         int level, Iterate& iterate, bool impatient) {
  const bool cold = level == 0 && !problem.options.lift;
  const int patience = cold ? kColdStalled : kStalled;
  const Duals start = iterate.duals;
  Path path(pairs, masses, iterate, cold, problem.team);
  const double goal = level == 0 ? kFinestBarrier : kCoarseBarrier;
  const int period = pairs.spatial() ? kSpatialPriceEvery : kPriceEvery;
  double milestone = kInfinity;
  for (int step = 1, halved = 0; step <= halved + patience; ++step) {
    Iteration record{.level = static_cast<double>(level), .added = 0, .pruned = 0};
    path.step(problem.options.preconditioner, record);
    const bool near = path.progress() < goal && path.residual() < kEnoughResidual;
    if (near || step % period == 0) path.renew(record);
    const double done = std::log(path.progress()) / std::log(goal);
    problem.record("newton", std::ldexp(done > 0 ? 0.8 * std::min(done, 1.0) : 0, -2 * level),
                   record);
    if (near && record.added <= kFewAdded * iterate.edges.rows()) break;
    if (impatient && is_behind(step, path.residual())) break;
    if (path.progress() < milestone / 2 && path.progress() > goal / 100) {
      milestone = path.progress();
      halved = step;
    }
  }
  path.round();
  iterate.reach = iterate.blur;
  if (std::isnormal(path.barrier())) iterate.blur = std::min(iterate.blur, path.barrier());
  // Costs near the limits of float64 can overflow a step. What follows needs only finite duals.
  if (std::isfinite(weighted_sum(masses.source, iterate.duals.f) +
                    weighted_sum(masses.target, iterate.duals.g))) {
    return path.residual() < kPivotsResidual;
  }
  iterate.duals = start;
  return false;
}

}  // namespace maskopt::transporting
