#include "balance/core.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "balance/assessment.hpp"
#include "balance/blocked.hpp"
#include "balance/nearest.hpp"
#include "balance/rounding.hpp"

namespace maskopt::balancing {
namespace {

// A key's pairs within this many of its spacings of a threshold are in the core.
constexpr double kCoreReach = 5;
// Shortest paths may look at each arc this many times the fourth root of the nodes, about the cost
// of a simplex solve.
constexpr double kEffort = 8;
// They go on if they have left less than this share of the imbalance.
constexpr double kNearlyDone = 0.06;
// Among ties, the simplex may move a price by this many bands.
constexpr double kTiedLimit = 2;
// Rounding along paths parts tied values by up to this share of the spread of the prices.
constexpr double kTiedSlack = 0x1p-41;
// Rounds that gain no edge are fighting rounding. Each widens what counts as equal, up to a limit.
constexpr int kMostIdleRounds = 24;
// A round has done poorly if it leaves this share of its imbalance, and at least this many edges.
constexpr double kPoorShare = 0.5;
constexpr double kPoorImbalance = 48;
// A problem is tall with this many rows for each key.
constexpr Offset kTall = 16;
// With this many keys for each row, searches through rows are dear enough to call for pooling.
constexpr int kKeysToPool = 4;
// From this many for each query, searches would spend most of their time on keys.
constexpr double kLeanFrom = 1.5;
// So they would among this many, where the last ones cross the whole network.
constexpr Index kLeanKeys = 1 << 14;

/// Evens out the spacings, and rounds prices and thresholds to a power of two far below the band.
/// Sums of those and of scores with few bits are then exact, so ties stay ties.
Estimate tidy(Estimate estimate) {
  const double usual = estimate.tied ? estimate.band / 10
                                     : std::max(median(estimate.key_spacing), estimate.band / 1024);
  // The more pairs a key has in the band, the more edges rounding will misplace.
  const double crowding = std::sqrt(std::max(1.0, estimate.band / usual / 10));
  for (double& spacing : estimate.key_spacing) {
    spacing = crowding * std::clamp(spacing, usual / 3, usual * 64);
  }
  const double grid = std::ldexp(1, std::ilogb(estimate.band) - 12);
  for (auto* values : {&estimate.prices, &estimate.thresholds}) {
    for (double& value : *values) {
      if (std::abs(value) < 0x1p50 * grid) value = std::rint(value / grid) * grid;
    }
  }
  return estimate;
}

/// The simplex leaves a key that is held from one side only as far out as it can go, where it would
/// draw or shed all its tied pairs. This brings it back until one of its arcs is tight.
void tighten(const graph::Network& network, Index keys, std::vector<double>& potential) {
  std::vector<double> lowest(keys, kInfinity);
  std::vector<double> highest(keys, -kInfinity);
  const auto tight_at = [&](Index key, double value) {
    lowest[key] = std::min(lowest[key], value);
    highest[key] = std::max(highest[key], value);
  };
  for (const auto& [tail, head, cost] : network.arcs) {
    if (tail < keys) {
      tight_at(tail, potential[head] + cost);
    } else {
      tight_at(head, potential[tail] - cost);
    }
  }
  for (Index j = 0; j < keys; ++j) {
    const graph::Network::Node& node = network.nodes[j];
    if (node.to_ground + node.from_ground > 0) tight_at(j, node.ground_cost);
    if (lowest[j] <= highest[j]) potential[j] = std::clamp(potential[j], lowest[j], highest[j]);
  }
}

std::int64_t imbalance(std::span<const graph::Network::Node> nodes) {
  std::int64_t total = 0;
  for (const auto& node : nodes) total += std::abs(node.excess);
  return total;
}

}  // namespace

Core::Core(const Problem& problem, Estimate estimate)
    : problem_(problem),
      estimate_(tidy(std::move(estimate))),
      candidates_(problem, estimate_),
      reach_(problem.keys()) {
  const double spacings = kCoreReach * std::pow(wideness(problem), -kThinning);
  for (Index j = 0; j < problem.keys(); ++j) {
    if (!estimate_.tied || untied(estimate_, j)) reach_[j] = spacings * estimate_.key_spacing[j];
  }
  // No prices agree yet with the choice that was made among ties, which the simplex does not mind.
  if (estimate_.tied) {
    run_simplex(build_network(problem, candidates_, prices(), reach_, estimate_.thresholds),
                kTiedLimit * estimate_.band);
  }
}

bool Core::settled() {
  const std::int64_t turned = candidates_.choose_best(prices(), slack_);
  // A price that passes a tie turns a whole block of pairs at once. A few of them in the core
  // bring it back just as well.
  const bool trusted = state_ == State::balanced || (estimate_.tied && state_ != State::fresh);
  if (trusted && idle_rounds_ == 0 && turned > Offset{problem_.keys()} + problem_.rows()) {
    candidates_.take_back(prices(), 2 << std::min(2 * stampedes_++, 20));
    state_ = State::stampeded;
    return false;
  }
  imbalance_ = imbalance(key_nodes(problem_, candidates_.loads(), prices()));
  return imbalance_ == 0;
}

bool Core::out_of_reach() const {
  if (estimate_.tied || state_ == State::stampeded || idle_rounds_ > 0) return false;
  if (state_ == State::fresh) {
    // Among very many rows, each one's nearest pairs cost more than a poor round does.
    const bool tall = problem_.rows() > kTall * problem_.keys();
    return !tall && imbalance_ > kPoorImbalance && estimate_.uneven();
  }
  return (state_ == State::blocked && blocked_rounds_ == 2) ||
         imbalance_ >
             std::max(kPoorImbalance, kPoorShare * static_cast<double>(earlier_imbalance_));
}

void Core::widen() {
  // A core that lacked some cheap way out has sent prices far off, so its work is dropped.
  if (!widened_ && state_ != State::fresh && imbalance_ > earlier_imbalance_) {
    estimate_.prices = earlier_prices_;
    imbalance_ = earlier_imbalance_;
    state_ = State::fresh;
    candidates_.choose_best(prices(), slack_);
  }
  widened_ = true;
  admit_nearest(problem_, prices(), estimate_.band, candidates_);
  candidates_.choose_best(prices(), slack_);
}

std::optional<Infeasibility> Core::rebalance() {
  if (out_of_reach()) widen();
  // The simplex would move every price for the sake of a few edges.
  const bool nearly_done =
      static_cast<double>(imbalance_) < kNearlyDone * static_cast<double>(earlier_imbalance_);
  earlier_prices_ = prices();
  earlier_imbalance_ = imbalance_;
  const CoreNetwork core = build_network(problem_, candidates_, prices(), reach_);
  const auto& [nodes, arcs, capacities] = core.network;
  if (arcs.size() <= arcs_ && state_ != State::exhausted) {
    if (++idle_rounds_ > kMostIdleRounds)
      throw std::logic_error("the exact core makes no progress");
    slack_ = std::ldexp(std::max(estimate_.band, as_array(prices()).abs().maxCoeff()),
                        idle_rounds_ - 54);
  }
  if ((state_ == State::exhausted && !nearly_done) || state_ == State::stampeded) {
    double limit = kTiedLimit * estimate_.band;
    for (const auto& arc : arcs) {
      limit = std::max(limit, 2 * (state_ == State::exhausted ? std::abs(arc.cost) : -arc.cost));
    }
    run_simplex(core, limit);
    return std::nullopt;
  }

  // Among costs of many scales the simplex would leave prices far off, so the paths get longer.
  const double effort = std::ldexp(kEffort, exhausted_rounds_ + (widened_ ? 2 : 0)) *
                        std::pow(2048.0 + static_cast<double>(nodes.size()), 0.25) *
                        static_cast<double>(arcs.size() + 1000);
  const bool pool =
      state_ == State::fresh && problem_.keys() > Offset{kKeysToPool} * problem_.rows();
  const bool lean = wideness(problem_) > kLeanFrom || problem_.keys() >= kLeanKeys;
  const graph::Flow flow =
      graph::shortest_paths(core.network, {effort, pool, lean}, problem_.team.poller());
  apply(core, flow, "paths");
  if (flow.exhausted) {
    state_ = State::exhausted;
    ++exhausted_rounds_;
  }
  if (flow.blocked == graph::Flow::Blocked::no) return std::nullopt;
  state_ = State::blocked;
  // Pooling may have left rows with the wrong widths, from which nothing can be proved.
  if (pool) return std::nullopt;
  return open_way_out(problem_, prices(), flow, estimate_.band, ++blocked_rounds_, candidates_);
}

void Core::run_simplex(const CoreNetwork& core, double limit) {
  if (!std::isfinite(4 * limit)) throw_overflow();
  graph::Flow flow;
  try {
    // A power of two keeps the prices on their grid.
    flow = graph::network_simplex(core.network, std::ldexp(2, std::ilogb(limit)));
  } catch (const std::overflow_error&) {
    throw_overflow();
  }
  tighten(core.network, problem_.keys(), flow.potential);
  apply(core, flow, "simplex");
}

void Core::apply(const CoreNetwork& core, const graph::Flow& flow, const char* stage) {
  const double bound = traced_bound(problem_, estimate_.prices);
  for (std::size_t arc = 0; arc < flow.used.size(); ++arc) *core.flags[arc] ^= flow.used[arc];
  const auto& [width, min_load, max_load] = problem_.degrees;
  auto prices = as_array(estimate_.prices);
  const auto rise = as_array(flow.potential).head(problem_.keys());
  prices += rise;
  if (!prices.allFinite()) throw_overflow();
  for (Index j = 0; j < problem_.keys(); ++j) {
    // A price that the ground has brought to zero must be zero to the last bit.
    const double rounding = slack_ + 0x1p-46 * (std::abs(rise[j]) + estimate_.band);
    if (min_load[j] < max_load[j] && std::abs(prices[j]) <= rounding) prices[j] = 0;
  }
  // With every load fixed only differences of prices matter, and the exact price of ties is zero.
  if (estimate_.tied && min_load == max_load) prices -= median(estimate_.prices);
  if (estimate_.tied) slack_ = std::max(slack_, kTiedSlack * (prices - prices.mean()).abs().mean());
  state_ = State::balanced;
  arcs_ = core.network.arcs.size();
  Iteration{.edges = static_cast<double>(arcs_),
            .imbalance = static_cast<double>(imbalance(core.network.nodes)),
            .price_change = (rise - rise.mean()).abs().mean(),
            .bound = bound}
      .write(problem_.log, stage, 0.9);
}

}  // namespace maskopt::balancing
