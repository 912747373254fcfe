#include "balance/path.hpp"

#include <algorithm>
#include <cmath>

#include "balance/assessment.hpp"
#include "balance/newton.hpp"
#include "balance/ties.hpp"

namespace maskopt::balancing {
namespace {

// After a step this short, in bands, Newton's method converges on a narrower band too.
constexpr double kShortStep = 0.15;
// The band narrows while keys that are far off leave at most this many edges for each free edge.
constexpr double kLeftoverToNarrow = 0.05;
// Among ties a whole cluster must be right to a few edges: this many for each node.
constexpr double kTiedLeftover = 0.02;
// The band narrows by this factor for each band of the last step's length, within these limits.
constexpr double kPace = 3;
constexpr double kFastestNarrowing = 0.12;
constexpr double kUsualNarrowing = 0.3;
constexpr double kSlowestNarrowing = 0.6;
// Among near-ties the path is straight, and it narrows by this.
constexpr double kStraightNarrowing = 0.15;
// A band holds ties if, when narrowed, it keeps this share of its edges and loses at most this many
// for each key. What is not tied is then as narrow as a last band.
constexpr double kStallShare = 0.75;
constexpr double kStallLoss = 10;
// Ties that leave at most this many times the wanted edges can all go into the core.
constexpr double kFewTies = 2;
// Ties are rounded once the loads are this close, in edges for each key.
constexpr double kTiedImbalance = 1;
// From this share on, ties are likely enough to call for care.
constexpr double kTiedShare = 0.55;
// After this many steps on one band the path goes on with what it has, unless that is hopeless.
constexpr int kPatience = 8;
// Keys with no pair in the band never settle. They are left to the core once the imbalance is this
// many edges for each key, and this share of all edges.
constexpr double kUnevenImbalance = 2;
constexpr double kUnevenShare = 0.1;
// Infeasible problems never settle; the exact core takes over.
constexpr int kStepsPerBand = 20;
constexpr int kMostSteps = 200;
// Most bands are settled in fewer steps, and so never look for clusters.
constexpr int kStepsBeforeJoin = 3;
// With this many times the mask's edges misplaced, prices are far larger than what decides a row.
constexpr double kHopelessImbalance = 1.4;
// The first band is stuck if so many steps leave this share of the imbalance, and that of all
// edges.
constexpr int kStepsToTell = 3;
constexpr double kStuckShare = 0.6;
constexpr double kStuckLoad = 0.05;
// The share of keys that may reach a leash before the leg ends.
constexpr double kHeldShare = 0.02;
// On a leash a band gets this many steps, and more while each leaves this share of the imbalance.
constexpr int kLeashedSteps = 3;
constexpr double kPayingShare = 0.85;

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
      imbalance_before_ = newton_.imbalance();
      newton_.evaluate();
      if (!std::isfinite(newton_.imbalance())) break;
      ++steps_on_band_;
      if (!improve()) continue;
      if (std::isfinite(leg_.leash) && !keep_on_leash()) break;
      const bool few = newton_.free_edges() <= (stalled() ? kFewTies : 1) * leg_.free_edges;
      if (estimate_.tied || (stalled() && !few && !nearly_tied())) {
        const bool close = newton_.imbalance() <= kTiedImbalance * source_.cols();
        if (!(close || steps_on_band_ >= kPatience) || !settled(leftover_to_narrow())) continue;
        estimate_.tied = true;
        return {true};
      }
      if (few) {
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
    Iteration record{leg_.unit * estimate_.band, newton_.free_edges(), newton_.imbalance(), 0};
    record.bound = traced_bound(problem_, estimate_.prices, leg_.unit);
    const char* stage = leg_.stage;
    bool stepped = false;
    if (newton_.retreat()) {
      stage = "retreat";
    } else if (coarsen()) {
      stage = "widen";
    } else if (join()) {
      stage = "join";
    } else if (restart() || rescue()) {
      stage = "sweep";
    } else {
      record.cg_steps = newton_.step(leg_.local);
      record.price_change = newton_.length() * record.band_width;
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
    if (steps_ > restarts_ || restarts_ > 2 || !whole() || !estimate_.guessed ||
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

  [[nodiscard]] bool whole() const { return &source_ == problem_.source.get(); }

  /// If the first band gets nowhere, what seemed to be outliers may be all that parts clusters.
  bool coarsen() {
    if (edges_before_ < kInfinity || std::isfinite(leg_.leash) || steps_ < next_review_)
      return false;
    next_review_ = steps_ + kStepsToTell;
    const double before = std::exchange(reviewed_imbalance_, newton_.imbalance());
    if (newton_.imbalance() < std::max(kStuckShare * before, kStuckLoad * newton_.total_load()))
      return false;
    const double scale = outlying_scale(problem_, estimate_);
    if (scale == 0) return false;
    estimate_.band = estimate_.bulk_band = scale;
    std::ranges::fill(estimate_.key_spacing, 0);
    newton_.forget_step();
    steps_on_band_ = 0;
    reviewed_imbalance_ = kInfinity;
    return true;
  }

  bool join() {
    if (!whole() || problem_.nested || steps_on_band_ < kStepsBeforeJoin || steps_ < next_join_)
      return false;
    const Joining joining = newton_.join_clusters();
    if (joining == Joining::futile) next_join_ = steps_ + (join_pause_ *= 2);
    if (joining != Joining::moved) return false;
    next_join_ = steps_ + 2;
    earlier_.reset();
    return true;
  }

  /// Whether a narrower band will part the pairs that seem tied.
  bool nearly_tied() {
    if (!whole()) return false;
    if (!exact_ties_) exact_ties_ = ties_are_exact(source_, estimate_);
    return !*exact_ties_;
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

  [[nodiscard]] bool stalled() const {
    const double edges = newton_.free_edges();
    const double loss = kStallLoss * source_.cols() / wideness(problem_);
    return estimate_.band < estimate_.bulk_band &&
           edges > std::max(kStallShare * edges_before_, edges_before_ - loss);
  }

  [[nodiscard]] bool tied() const {
    return estimate_.tied || (estimate_.band < estimate_.bulk_band &&
                              newton_.free_edges() > kTiedShare * edges_before_);
  }

  [[nodiscard]] double leftover_to_narrow() const {
    return tied() ? kTiedLeftover * std::max(source_.rows(), source_.cols())
                  : kLeftoverToNarrow * newton_.free_edges();
  }

  [[nodiscard]] bool settled(double leftover) const {
    // On a leash, keys that lag may never catch up, and are swept afterwards. The last band goes on
    // only while that pays.
    const bool paying = std::isfinite(leg_.leftover) && newton_.free_edges() <= leg_.free_edges &&
                        newton_.imbalance() < kPayingShare * imbalance_before_;
    const bool tolerant = std::isfinite(leg_.leash) && steps_on_band_ >= kLeashedSteps && !paying;
    if (newton_.length() <= kShortStep && (tolerant || newton_.leftover() <= leftover)) return true;
    const double rounding = std::min(kUnevenImbalance * source_.cols(),
                                     kUnevenShare * static_cast<double>(problem_.total_width));
    if (steps_on_band_ > 1 && newton_.imbalance() < rounding && !tied() && estimate_.uneven())
      return true;
    return steps_on_band_ >= kPatience && newton_.imbalance() < 0.3 * newton_.free_edges();
  }

  void narrow() {
    const double edges = newton_.free_edges();
    const double safe =
        tied() ? kUsualNarrowing
               : std::clamp(kPace * newton_.length(), kFastestNarrowing, kUsualNarrowing);
    // Prices that were still far off may have hidden as many edges as they misplaced.
    edges_before_ = edges + newton_.imbalance();
    steps_on_band_ = 0;
    const bool among_near_ties = !std::exchange(exact_ties_, std::nullopt).value_or(true);
    const auto earlier = std::exchange(earlier_, std::nullopt);
    if (among_near_ties) earlier_ = newton_.point();
    if (among_near_ties && earlier) {
      newton_.extrapolate(*earlier, kStraightNarrowing);
    } else {
      newton_.narrow(std::clamp(0.8 * leg_.free_edges / edges, safe, kSlowestNarrowing));
    }
    if (problem_.align && !std::isfinite(leg_.leash)) problem_.align(estimate_);
  }

  const Problem& problem_;
  const linalg::Source& source_;
  const Leg& leg_;
  Estimate& estimate_;
  Newton newton_;
  Eigen::ArrayXd origin_;
  double most_edges_ = 0;
  double edges_before_ = kInfinity;  ///< On the band before this one.
  double imbalance_before_ = 0;
  double reviewed_imbalance_ = kInfinity;
  int steps_ = 0;
  int steps_on_band_ = 0;
  int restarts_ = 0;
  int next_rescue_ = 0;
  int next_review_ = 0;
  int next_join_ = 0;
  int join_pause_ = kStepsBeforeJoin;
  std::optional<Newton::Point> earlier_;  ///< The end of the band before, if it had near-ties.
  std::optional<bool> exact_ties_;        ///< On this band, once known.
};

}  // namespace

Arrival follow_path(const Problem& problem, const linalg::Source& source,
                    const Degrees<float>& degrees, const Leg& leg, Estimate& estimate) {
  return Walk(problem, source, degrees, leg, estimate).run();
}

}  // namespace maskopt::balancing
