#include "balance/core.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "balance/blocked.hpp"
#include "tune.hpp"

namespace maskopt::balancing {
namespace {

// A key's pairs within this many bands of a threshold are in the core, if it has the usual number.
TUNE(kCoreReach, 6);
// A key with fewer pairs in the band reaches further, up to this many times.
TUNE(kFurthestReach, 3);
// Beyond this many misplaced edges for each node, the network simplex beats one path for each.
TUNE(kSimplexImbalance, 2);
// Rounds that gain no edge are fighting rounding. Each widens what counts as equal, up to a limit.
constexpr int kMostIdleRounds = 24;

/// Rounds prices and thresholds to a power of two far below the band. Sums of them and of scores
/// with few bits are then exact, so ties stay ties.
Estimate& round_to_grid(Estimate& estimate) {
  const double usual = std::max(median(estimate.key_spacing), estimate.band / 1024);
  // The more pairs a key has in the band, the more edges rounding will misplace.
  const double crowding = std::sqrt(std::max(1.0, estimate.band / usual / 10));
  for (double& spacing : estimate.key_spacing)
    spacing = crowding * std::clamp(spacing, usual / 16, usual * 64);
  const double grid = std::ldexp(1, std::ilogb(estimate.band) - 12);
  for (auto* values : {&estimate.prices, &estimate.thresholds}) {
    for (double& value : *values) {
      if (std::abs(value) < 0x1p50 * grid) value = std::rint(value / grid) * grid;
    }
  }
  return estimate;
}

struct Part {
  std::vector<graph::Network::Arc> arcs;  ///< Rows are numbered from the keys' count, as if first.
  std::vector<std::uint8_t*> flags;
  std::vector<std::int64_t> row_excess;
  std::vector<Index> loads;
};

}  // namespace

Core::Core(const Problem& problem, Estimate estimate)
    : problem_(problem),
      estimate_(estimate),
      band_(estimate.band),
      prices_(round_to_grid(estimate).prices),
      thresholds_(estimate.thresholds),
      candidates_(problem, estimate),
      reach_(problem.keys()) {
  if (estimate.jitter > 0) {
    // The jitter has chosen among ties. No prices agree with that choice yet, which the simplex
    // does not mind.
    build_network();
    apply(graph::network_simplex(network_, std::ldexp(8, std::ilogb(estimate.jitter))), "simplex");
  } else {
    for (Index j = 0; j < problem.keys(); ++j) reach_[j] = kCoreReach * estimate.key_spacing[j];
  }
  thresholds_.clear();
}

bool Core::misled() const {
  TUNE(kMostTakeBacks, 3);
  return estimate_.jitter > 0 && take_backs_ >= kMostTakeBacks;
}

Estimate Core::estimate() const {
  Estimate estimate = estimate_;
  estimate.prices = prices_;
  for (Index i = 0; i < problem_.rows(); ++i) {
    const double worst = candidates_.margin(i).worst_chosen;
    if (std::isfinite(worst)) estimate.thresholds[i] = worst;
  }
  return estimate;
}

bool Core::settled() {
  ++rounds_;
  const std::int64_t turned = candidates_.choose_best(prices_, slack_);
  const std::size_t before = network_.arcs.size();
  TUNE(kStampede, 1);
  if (moved_ && turned > kStampede * (problem_.keys() + problem_.rows()) && idle_rounds_ == 0 && (balanced_ || estimate_.jitter > 0)) {
    candidates_.take_back(prices_, 1 << std::min(take_backs_++, 20));
    build_network();
    simplex_next_ = true;
    if (network_.arcs.size() <= before) ++idle_rounds_;
    return false;
  }
  build_network();
  if (imbalance_ > 0 && network_.arcs.size() <= before && !simplex_next_) {
    slack_ = std::ldexp(band_, 2 * ++idle_rounds_ - 54);
    if (idle_rounds_ > kMostIdleRounds) throw std::logic_error("the exact core makes no progress");
  }
  return imbalance_ == 0;
}

void Core::build_network() {
  const Index keys = problem_.keys();
  const linalg::Blocks& blocks = candidates_.blocks();
  std::vector<Part> parts(blocks.count);
  problem_.team.run(blocks.count, [&](int b) {
    Part part;
    part.loads.resize(keys);
    std::vector<Index> near;
    for (Index i = blocks.begin(b); i < blocks.end(b); ++i) {
      const auto [columns, scores, flags] = candidates_.row(b, i);
      const auto& margin = candidates_.margin(i);
      const double threshold =
          thresholds_.empty() ? margin.worst_chosen / 2 + margin.best_other / 2 : thresholds_[i];
      if (near.size() <= columns.size()) near.resize(2 * columns.size() + 1);
      Index count = 0;
      Offset chosen = 0;
      Index* loads = part.loads.data();
      const double* prices = prices_.data();
      const double* reach = reach_.data();
      // The two pairs beside the threshold come too, or the others might lead nowhere.
      const double beside =
          (margin.worst_chosen - margin.best_other) * (thresholds_.empty() ? 0.5001 : 0);
      unsigned wanted = 0;
      for (Index k = 0; k < std::ssize(columns); ++k) {
        const Index j = columns[k];
        const unsigned flag = flags[k];
        loads[j] += static_cast<Index>(flag & Candidates::kChosen);
        chosen += flag & Candidates::kChosen;
        near[count] = k;
        const double distance = std::abs(scores[k] - prices[j] - threshold);
        const unsigned own = static_cast<unsigned>(distance < reach[j]) | static_cast<unsigned>(flag > Candidates::kChosen);
        wanted |= own;
        count += static_cast<Index>(own | static_cast<unsigned>(distance < beside));
      }
      if (wanted == 0 || count < 2 || !std::isfinite(threshold)) continue;
      const Index node = keys + static_cast<Index>(part.row_excess.size());
      part.row_excess.push_back(problem_.degrees.width[i] - chosen);
      for (const Index k : std::span(near).first(count)) {
        const Index j = columns[k];
        const double reduced = scores[k] - prices_[j] - threshold;
        const bool in = (flags[k] & Candidates::kChosen) != 0;
        part.arcs.push_back({in ? j : node, in ? node : j, in ? reduced : -reduced});
        part.flags.push_back(&(flags[k] = (flags[k] & Candidates::kChosen) | Candidates::kInCore));
      }
    }
    parts[b] = std::move(part);
  });

  network_.nodes.assign(keys, {});
  network_.arcs.clear();
  arc_flags_.clear();
  for (const Part& part : parts) {
    for (Index j = 0; j < keys; ++j) network_.nodes[j].excess += part.loads[j];
    const Index shift = static_cast<Index>(network_.nodes.size()) - keys;
    for (const std::int64_t excess : part.row_excess) network_.nodes.push_back({excess});
    for (const auto& [tail, head, cost] : part.arcs) {
      network_.arcs.push_back(
          {tail < keys ? tail : tail + shift, head < keys ? head : head + shift, cost});
    }
    arc_flags_.insert(arc_flags_.end(), part.flags.begin(), part.flags.end());
  }

  // A key with a positive price must be full, and one with a negative price at its minimum.
  imbalance_ = 0;
  for (Index j = 0; j < keys; ++j) {
    const std::int64_t least = problem_.degrees.min_load[j];
    const std::int64_t most = problem_.degrees.max_load[j];
    const std::int64_t load = network_.nodes[j].excess;
    const std::int64_t due = prices_[j] > 0   ? most
                             : prices_[j] < 0 ? least
                                              : std::clamp(load, least, most);
    network_.nodes[j] = {load - due, most - due, due - least, -prices_[j]};
    imbalance_ += std::abs(load - due);
  }
}

void Core::centre_prices() {
  // With every load fixed, only differences of prices matter. Zero is then the exact price of ties.
  const auto& degrees = problem_.degrees;
  if (degrees.min_load != degrees.max_load || estimate_.jitter == 0) return;
  const double middle = median(prices_);
  for (double& price : prices_) price -= middle;
}

void Core::apply(const graph::Flow& flow, const char* stage) {
  for (std::size_t arc = 0; arc < flow.used.size(); ++arc) *arc_flags_[arc] ^= flow.used[arc];
  double squares = 0;
  for (Index j = 0; j < problem_.keys(); ++j) {
    const double rise = flow.potential[j];
    prices_[j] += rise;
    if (!std::isfinite(prices_[j])) throw_overflow();
    // A price that the ground has brought to zero must be zero to the last bit.
    const bool has_slack = problem_.degrees.min_load[j] < problem_.degrees.max_load[j];
    if (has_slack && std::abs(prices_[j]) <= slack_ + 0x1p-46 * (std::abs(rise) + band_))
      prices_[j] = 0;
    squares += rise * rise;
  }
  centre_prices();
  moved_ = true;
  balanced_ = flow.blocked == graph::Flow::Blocked::no && !flow.exhausted;
  Iteration{.edges = static_cast<double>(network_.arcs.size()),
            .imbalance = static_cast<double>(imbalance_),
            .cg_steps = static_cast<double>(flow.work),
            .price_change = std::sqrt(squares / problem_.keys())}
      .write(problem_.log, stage, 0.9);
}

std::optional<Infeasibility> Core::rebalance() {
  double dearest = 4 * std::max(band_, estimate_.jitter);
  for (const auto& arc : network_.arcs) dearest = std::max(dearest, (overdue_ ? std::abs(arc.cost) : -arc.cost) / 2);
  overdue_ = false;
  if (std::exchange(simplex_next_, false)) {
    apply(graph::network_simplex(network_, std::ldexp(4, std::ilogb(dearest))), "simplex");
    patience_ *= 2;
    return std::nullopt;
  }
  const bool pool = rounds_ == 1 && problem_.keys() > 4 * problem_.rows();
  const double effort = patience_ * std::sqrt(2048.0 + static_cast<double>(network_.nodes.size())) *
                        static_cast<double>(network_.arcs.size() + 1000);
  const graph::Flow flow = graph::shortest_paths(network_, effort, pool, problem_.team.poller());
  apply(flow, "paths");
  overdue_ = simplex_next_ = flow.exhausted;
  if (flow.blocked == graph::Flow::Blocked::no || pool) return std::nullopt;
  return open_way_out(problem_, prices_, flow, band_, ++blocked_rounds_, candidates_);
}

}  // namespace maskopt::balancing
