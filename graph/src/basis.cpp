#include "maskopt/graph/basis.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "maskopt/graph/forest.hpp"

namespace maskopt::graph {
namespace {

// Masses that agree as float64 sums differ by less than this power of two of themselves.
constexpr int kDustBits = 50;
// The noise that a path of the tree leaves in a potential, relative to the largest.
constexpr double kNoise = 64 * std::numeric_limits<double>::epsilon();
// The best of this many violated arcs enters: a pivot costs far more than a look at each.
constexpr std::size_t kChoices = 48;
// Below one node in this many, their own arcs are read sooner than all arcs in order.
constexpr Index kFewMoved = 6;
// Shifts leave rounding in the potentials, which are computed afresh this often.
constexpr int kSweepsPerRefresh = 256;
constexpr std::int64_t kPivotsPerPoll = 64;

}  // namespace

Basis::Basis(const PatternView& pattern, std::span<const double> cost,
             std::span<const std::int64_t> flow, std::vector<std::int64_t> excess, const Poll& poll)
    : ground_(pattern.rows + pattern.cols),
      stems_(ground_ + 1),
      families_(ground_ + 1),
      potential_(ground_ + 1),
      queue_(ground_ + 1) {
  std::vector<std::int64_t> mass(ground_);
  for (Index node = 0; node < ground_; ++node) mass[node] = std::abs(excess[node]);
  const std::vector<Branch> forest =
      heaviest_forest(pattern, std::vector<float>(flow.begin(), flow.end()));
  std::vector<std::uint8_t> in_forest(flow.size());
  for (const Branch& branch : forest) in_forest[branch.edge] = 1;
  std::vector<Offset> loose;
  arcs_.reserve(flow.size());
  for (Index i = 0; i < pattern.rows; ++i) {
    for (Offset e = pattern.row_start[i]; e < pattern.row_start[i + 1]; ++e) {
      arcs_.push_back({i, pattern.rows + pattern.columns[e], cost[e]});
      if (flow[e] == 0 || in_forest[e] != 0) continue;
      loose.push_back(e);
      excess[i] -= flow[e];
      excess[arcs_.back().head] += flow[e];
    }
  }

  const auto is_dust = [&](Index node) {
    return std::abs(excess[node]) <= mass[node] >> kDustBits;
  };
  for (const auto [node, parent, edge] : forest) {
    const bool upward = node < pattern.rows;
    const std::int64_t units = upward ? excess[node] : -excess[node];
    if (units < 0 || is_dust(node)) continue;
    stems_[node] = {parent, stems_[node].size, units, edge, upward};
    attach(node, parent);
    stems_[parent].size += stems_[node].size;
    excess[parent] += excess[node];
    mass[parent] += mass[node];
  }
  for (Index node = 0; node < ground_; ++node) {
    if (stems_[node].parent != kNone) continue;
    attach(node, ground_);
    if (is_dust(node)) continue;
    stems_[node] = {ground_, stems_[node].size, std::abs(excess[node]), kChargedGround,
                    excess[node] > 0};
  }
  stems_[ground_].size = ground_ + 1;
  link_arcs();
  refresh_potentials();
  for (const Offset e : loose) {
    pivot(e, flow[e], reduced(arcs_[e]) < 0);
    if (pivots_ % kPivotsPerPoll == 0) poll();
  }
}

void Basis::optimise(double penalty, double tolerance, const Poll& poll) {
  penalty_ = penalty;
  for (Index top = families_[ground_].child; top != kNone; top = families_[top].next) {
    stems_[top].arc = stems_[top].flow > 0 ? kChargedGround : kFreeGround;
  }
  std::vector<Offset> violated;
  while (true) {
    refresh_potentials();
    const auto [least, most] = std::ranges::minmax(potential_);
    threshold_ = -(tolerance + kNoise * std::max(-least, most));
    find_violated(violated);
    if (violated.empty()) return;
    for (int sweep = 0; sweep < kSweepsPerRefresh && !violated.empty(); ++sweep) {
      poll();
      drain(violated, poll);
      find_violated(violated);
    }
  }
}

/// Looks only at the nodes whose potentials have moved since the last look, if those are few.
void Basis::find_violated(std::vector<Offset>& violated) {
  const auto look = [&](Offset e) {
    if (reduced(arcs_[e]) < threshold_) violated.push_back(e);
  };
  violated.clear();
  const bool few = std::ssize(moved_) < ground_ / kFewMoved;
  if (few) {
    for (const Index node : moved_) {
      for (Offset at = link_start_[node]; at < link_start_[node + 1]; ++at) look(links_[at]);
    }
  }
  for (Offset e = few ? std::ssize(links_) / 2 : 0; e < std::ssize(arcs_); ++e) look(e);
  moved_.clear();
}

/// Pivots until none of these arcs is violated.
void Basis::drain(std::vector<Offset>& violated, const Poll& poll) {
  std::size_t live = violated.size();
  for (std::size_t at = 0; live > 0;) {
    Offset entering = -1;
    double steepest = threshold_;
    for (std::size_t seen = 0; seen < std::min(kChoices, live);) {
      if (at >= live) at = 0;
      const double slope = reduced(arcs_[violated[at]]);
      if (!(slope < threshold_)) {
        violated[at] = violated[--live];
        continue;
      }
      if (slope < steepest) entering = violated[at];
      steepest = std::min(steepest, slope);
      ++at;
      ++seen;
    }
    if (entering >= 0) pivot(entering, 0, true);
    if (pivots_ % kPivotsPerPoll == 0) poll();
  }
}

/// Lists the first arcs at each of their ends. Those that are offered later are few.
void Basis::link_arcs() {
  link_start_.assign(ground_ + 2, 0);
  for (const Arc& arc : arcs_) {
    ++link_start_[arc.tail];
    ++link_start_[arc.head];
  }
  std::partial_sum(link_start_.begin(), link_start_.end(), link_start_.begin());
  links_.resize(2 * arcs_.size());
  for (Offset e = 0; e < std::ssize(arcs_); ++e) {
    links_[--link_start_[arcs_[e].tail]] = links_[--link_start_[arcs_[e].head]] = e;
  }
}

bool Basis::offer(const Arc& arc) {
  if (!(reduced(arc) < threshold_)) return false;
  arcs_.push_back(arc);
  return true;
}

std::vector<Basis::Shipment> Basis::shipments() const {
  std::vector<Shipment> list;
  for (const Stem& stem : stems_) {
    if (stem.arc >= 0 && stem.flow > 0) list.push_back({stem.arc, stem.flow});
  }
  return list;
}

std::int64_t Basis::stranded() const {
  std::int64_t supply = 0;
  std::int64_t demand = 0;
  for (Index top = families_[ground_].child; top != kNone; top = families_[top].next) {
    (stems_[top].upward ? supply : demand) += stems_[top].flow;
  }
  return std::min(supply, demand);
}

void Basis::forgive() {
  for (Index top = families_[ground_].child; top != kNone; top = families_[top].next) {
    stems_[top] = {ground_, stems_[top].size};
  }
}

void Basis::attach(Index node, Index parent) {
  stems_[node].parent = parent;
  const Index next = std::exchange(families_[parent].child, node);
  families_[node].next = next;
  families_[node].previous = kNone;
  if (next != kNone) families_[next].previous = node;
}

void Basis::detach(Index node) {
  const Index next = families_[node].next;
  const Index previous = families_[node].previous;
  (previous == kNone ? families_[stems_[node].parent].child : families_[previous].next) = next;
  if (next != kNone) families_[next].previous = previous;
}

/// Visits the nodes below `top`, each after its parent, with no branch that depends on the tree.
template <class Visit>
void Basis::descend(Index top, const Visit& visit) {
  Index* queue = queue_.data();
  const Family* families = families_.data();
  Index count = 0;
  const auto push = [&](Index node) {
    queue[count] = node;
    count += node != kNone ? 1 : 0;
  };
  push(families[top].child);
  for (Index at = 0; at < count; ++at) {
    const Index node = queue[at];
    push(families[node].child);
    push(families[node].next);
    visit(node);
  }
}

void Basis::shift(Index top, double amount) {
  threshold_ = std::min(threshold_, -kNoise * std::abs(amount));
  potential_[top] += amount;
  descend(top, [&](Index node) { potential_[node] += amount; });
  note_moved(stems_[top].size - 1);
  moved_.push_back(top);
}

/// Notes the nodes of the last descent, up to the number at which all arcs will be read anyway.
void Basis::note_moved(Index count) {
  const Offset room = std::max<Offset>(0, ground_ / kFewMoved - std::ssize(moved_));
  moved_.insert(moved_.end(), queue_.begin(), queue_.begin() + std::min<Offset>(count, room));
}

void Basis::refresh_potentials() {
  descend(ground_, [&](Index node) {
    const Stem& stem = stems_[node];
    double cost = stem.arc == kChargedGround ? penalty_ : 0;
    if (stem.arc >= 0) cost = arcs_[stem.arc].cost;
    potential_[node] = potential_[stem.parent] + (stem.upward ? cost : -cost);
  });
  note_moved(ground_);
}

/// Sends flow over the entering arc, along it if `raise`, and back through the tree.
void Basis::pivot(Offset entering, std::int64_t flow, bool raise) {
  ++pivots_;
  const Arc& arc = arcs_[entering];
  const Index from = raise ? arc.tail : arc.head;
  const Index to = raise ? arc.head : arc.tail;
  // Of the arcs that empty first, the last that the flow meets after the join leaves.
  struct Limit {
    std::int64_t units = std::numeric_limits<std::int64_t>::max();
    Index node = kNone;
  };
  Limit before{raise ? Limit{}.units : flow};
  Limit after;
  Index down = from;
  Index up = to;
  Index last_up = kNone;
  while (down != up) {
    if (stems_[down].size < stems_[up].size) {
      if (stems_[down].upward && stems_[down].flow < before.units)
        before = {stems_[down].flow, down};
      down = stems_[down].parent;
    } else {
      if (!stems_[up].upward && stems_[up].flow <= after.units) after = {stems_[up].flow, up};
      last_up = std::exchange(up, stems_[up].parent);
    }
  }
  const Index join = up;
  const bool leaves_after = after.units <= before.units;
  const Limit limit = leaves_after ? after : before;
  if (raise && limit.node == kNone) {
    // A row that the ground feeds, and a column that feeds it: the penalty is too low to bound
    // them.
    if (flow > 0) return pivot(entering, flow, false);
    penalty_ -= reduced(arc);
    return refresh_potentials();
  }
  if (limit.units > 0 && last_up != kNone && stems_[last_up].arc == kFreeGround) {
    // The ground takes nothing for free. At its price the pivot may no longer pay.
    stems_[last_up].arc = kChargedGround;
    shift(last_up, penalty_);
    if (flow == 0) return;
  }
  if (limit.units > 0) {
    for (Index node = from; node != join; node = stems_[node].parent) {
      stems_[node].flow += stems_[node].upward ? -limit.units : limit.units;
    }
    for (Index node = to; node != join; node = stems_[node].parent) {
      stems_[node].flow += stems_[node].upward ? limit.units : -limit.units;
    }
  }
  if (limit.node == kNone) return;
  const Index bottom = leaves_after ? to : from;
  const bool upward = bottom == arc.tail;
  const double slope = reduced(arc);
  const std::int64_t carried = raise ? flow + limit.units : flow - limit.units;
  rehang(bottom, limit.node, {leaves_after ? from : to, 0, carried, entering, upward}, join);
  shift(bottom, upward ? slope : -slope);
}

/// Cuts off the subtree of `top`, and hangs it from `stem` by its node `bottom`.
void Basis::rehang(Index bottom, Index top, Stem stem, Index join) {
  const Index size = stem.size = stems_[top].size;
  for (Index node = stems_[top].parent; node != join; node = stems_[node].parent) {
    stems_[node].size -= size;
  }
  for (Index node = stem.parent; node != join; node = stems_[node].parent) {
    stems_[node].size += size;
  }
  for (Index node = bottom;;) {
    detach(node);
    const Stem old = std::exchange(stems_[node], stem);
    attach(node, stem.parent);
    if (node == top) return;
    stem = {node, size - old.size, old.flow, old.arc, !old.upward};
    node = old.parent;
  }
}

}  // namespace maskopt::graph
