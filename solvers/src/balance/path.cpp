#include "balance/path.hpp"

#include <algorithm>
#include <cmath>

#include "balance/newton.hpp"
#include "tune.hpp"

namespace maskopt::balancing {
namespace {

// After a step this short, in bands, Newton's method converges on a narrower band too.
TUNE(kShortStep, 0.15);
// The band narrows while keys that are far off leave at most this many edges for each free edge.
TUNE(kLeftoverToNarrow, 0.05);
// Among ties a whole cluster must be right to a few edges: this many for each node.
TUNE(kTiedLeftover, 0.02);
// The band narrows by this factor for each band of the last step's length, within these limits.
TUNE(kPace, 3);
TUNE(kFastestNarrowing, 0.12);
TUNE(kUsualNarrowing, 0.3);
constexpr double kSlowestNarrowing = 0.6;
// A band that keeps this share of its edges when narrowed, this many times running, holds ties.
TUNE(kStallShare, 0.8);
TUNE(kStallsBeforeJitter, 2);
// From this share on, ties are likely enough to call for care.
TUNE(kTiedShare, 0.55);
// The jitter, as a share of the last band without it.
TUNE(kJitter, 1);
// After this many steps on one band the path goes on with what it has, unless that is hopeless.
TUNE(kPatience, 8);
// Infeasible problems never settle; the exact core takes over.
constexpr int kStepsPerBand = 20;
constexpr int kMostSteps = 120;
// With this many times the mask's edges misplaced, prices are far larger than what decides a row.
TUNE(kHopelessImbalance, 1.4);
// The share of keys that may reach a leash before the leg ends.
TUNE(kHeldShare, 0.02);

class Walk {
 public:
  Walk(const Problem& problem, const linalg::Source& source, const Degrees<float>& degrees,
       const Leg& leg, Estimate& estimate)
      : problem_(problem),
        source_(source),
        leg_(leg),
        estimate_(estimate),
        newton_(source, degrees, problem.team, estimate),
        origin_(as_array(estimate.prices)) {}

  Arrival run() {
    for (; steps_ < kMostSteps && steps_on_band_ < kStepsPerBand; ++steps_) {
      newton_.evaluate();
      if (!std::isfinite(newton_.imbalance())) break;
      ++steps_on_band_;
      if (!improve()) continue;
      if (std::isfinite(leg_.leash) && !keep_on_leash()) break;
      if (newton_.free_edges() <= leg_.free_edges) {
        if (settled(std::min(leg_.leftover, leftover_to_narrow()))) {
          return {true, newton_.lost_keys(Newton::Lost::lagging)};
        }
      } else if (settled(leftover_to_narrow())) {
        narrow();
      }
    }
    return {};
  }

 private:
  /// Moves the prices. Returns whether that was by a Newton step.
  bool improve() {
    Iteration record{estimate_.band, newton_.free_edges(), newton_.imbalance(), 0};
    const char* stage = leg_.stage;
    bool stepped = false;
    if (newton_.retreat()) {
      stage = "retreat";
    } else if (restart() || rescue()) {
      stage = "sweep";
    } else {
      record.cg_steps = newton_.step(leg_.local);
      record.price_change = newton_.length() * estimate_.band;
      stepped = true;
    }
    most_edges_ = std::max(most_edges_, record.edges);
    const double done = std::log((2 + most_edges_) / (1 + record.edges)) /
                        std::log((2 + most_edges_) / (1 + std::min(record.edges, leg_.free_edges)));
    record.write(problem_.log, stage, std::lerp(leg_.first_fraction, leg_.last_fraction, done));
    return stepped;
  }

  /// A first band that measured the keys' offsets, or a warm start from other scores, is replaced.
  bool restart() {
    if (steps_ > restarts_ || restarts_ > 2 || &source_ != problem_.source.get() ||
        !estimate_.guessed ||
        newton_.imbalance() <= kHopelessImbalance * static_cast<double>(problem_.total_width)) {
      estimate_.guessed = false;
      return false;
    }
    const double band = estimate_.band;
    if (restarts_++ == 0) measure_scale(problem_, estimate_);
    sweep(Newton::Lost::all);
    measure_scale(problem_, estimate_);
    estimate_.guessed = estimate_.band < band / 4;
    return true;
  }

  bool sweep(Newton::Lost kind) {
    const std::vector<LostKey> lost = newton_.lost_keys(kind);
    if (lost.empty()) return false;
    sweep_keys(source_, indices(0, source_.rows()), true, lost, estimate_);
    newton_.forget_step();
    return true;
  }

  bool rescue() {
    if (steps_ < next_rescue_ || std::isfinite(leg_.leash) || !sweep(Newton::Lost::hopeless))
      return false;
    next_rescue_ = steps_ + 2;
    return true;
  }

  /// A key that got cheaper than the leash allows would be wanted by rows that the source leaves
  /// out. Returns false if so many keys had to be held back that the source is of no more use.
  bool keep_on_leash() {
    auto prices = as_array(estimate_.prices);
    const Eigen::ArrayXd moved = prices - origin_;
    const double usual = median({moved.begin(), moved.end()});
    prices = prices.max(origin_ + usual - leg_.leash).min(origin_ + usual + 2 * leg_.leash);
    return ((moved - usual).abs() > leg_.leash).cast<double>().mean() < kHeldShare;
  }

  [[nodiscard]] bool tied() const {
    return estimate_.jitter > 0 || newton_.free_edges() > kTiedShare * edges_before_;
  }

  [[nodiscard]] double leftover_to_narrow() const {
    return tied() ? kTiedLeftover * std::max(source_.rows(), source_.cols())
                  : kLeftoverToNarrow * newton_.free_edges();
  }

  [[nodiscard]] bool settled(double leftover) const {
    // On a leash, keys that lag may never catch up. They are swept afterwards.
    const bool tolerant = std::isfinite(leg_.leash) && steps_on_band_ >= 3;
    if (newton_.length() <= kShortStep && (tolerant || newton_.leftover() <= leftover)) return true;
    return steps_on_band_ >= kPatience && newton_.imbalance() < 0.3 * newton_.free_edges();
  }

  void narrow() {
    const double edges = newton_.free_edges();
    const bool stalled = edges > kStallShare * edges_before_ && estimate_.jitter == 0;
    stalls_ = stalled ? stalls_ + 1 : 0;
    TUNE(kSureShare, 2);
    if (stalled && edges > kSureShare * edges_before_) ++stalls_;
    TUNE(kTiedNarrowing, 0.3);
    const double safe =
        tied() && estimate_.jitter == 0
            ? kTiedNarrowing
            : std::clamp(kPace * newton_.length(), kFastestNarrowing, kUsualNarrowing);
    edges_before_ = edges;
    steps_on_band_ = 0;
    const double band = estimate_.band;
    newton_.narrow(std::clamp(0.8 * leg_.free_edges / edges, safe, kSlowestNarrowing));
    if (stalls_ >= kStallsBeforeJitter) newton_.add_jitter(kJitter * band);
  }

  const Problem& problem_;
  const linalg::Source& source_;
  const Leg& leg_;
  Estimate& estimate_;
  Newton newton_;
  Eigen::ArrayXd origin_;
  double most_edges_ = 0;
  double edges_before_ = kInfinity;  ///< On the band before this one.
  int steps_ = 0;
  int steps_on_band_ = 0;
  int stalls_ = 0;
  int restarts_ = 0;
  int next_rescue_ = 0;
};

}  // namespace

Arrival follow_path(const Problem& problem, const linalg::Source& source,
                    const Degrees<float>& degrees, const Leg& leg, Estimate& estimate) {
  return Walk(problem, source, degrees, leg, estimate).run();
}

}  // namespace maskopt::balancing
