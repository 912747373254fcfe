#include "hypergraph/point_flow.hpp"

#include <algorithm>

namespace maskopt::hypergraph {
namespace {

// Looking at this many neighbouring edges costs about as much as one move, which misses the cache.
constexpr Index kLookAhead = 64;

}  // namespace

PointFlow::PointFlow(Index points, Index width, std::span<const Index> sizes,
                     const linalg::Team& team)
    : pace_(team), left_(points), room_(sizes.size()), first_seat_(sizes.size() + 1) {
  for (const Index size : sizes) {
    need_.push_back(size * width);
    edges_ += size;
  }
  pace_.grow(class_of_, edges_ + std::ssize(sizes));
  // In random order, so that neighbouring edges are a fair sample of their run.
  for (Index k = 0, place = 0; k < std::ssize(sizes); ++k) {
    for (const Index end = place + sizes[k]; place < end; ++place) {
      class_of_[place] = k;
      std::swap(class_of_[place], class_of_[chance_.below(place + 1)]);
      pace_();
    }
  }
  runs_.push_back({0, edges_, width});
}

PointFlow::Effort PointFlow::add_point() {
  moves_ = 0;
  pace_(std::ssize(need_) + std::ssize(runs_));
  const Offset taking = open_classes();
  const auto slack = static_cast<Index>(runs_.size() - 1);
  for (Index run = 0; run < slack; ++run) {
    const auto [begin, end, need, free] = runs_[run];
    fill(run, (end - begin) * need / left_);
  }
  fill(slack, static_cast<Index>(first_seat_.back() - taking));
  split_runs();
  return {taking, moves_};
}

/// Gives each class the ceiling of its share in seats, and appends the run of slack. Returns how
/// many edges take the point.
Offset PointFlow::open_classes() {
  Offset needed = 0;
  Run slack{edges_, edges_, 0, edges_};
  for (Index k = 0; k < std::ssize(need_); ++k) {
    const bool rounded = need_[k] % left_ != 0;
    room_[k] = need_[k] / left_ + (rounded ? 1 : 0);
    first_seat_[k + 1] = first_seat_[k] + room_[k];
    if (rounded) class_of_[slack.end++] = k;
    needed += need_[k];
  }
  seats_.resize(first_seat_.back());
  runs_.push_back(slack);
  return needed / left_;
}

void PointFlow::fill(Index run, Index seats) {
  for (Index seat = 0; seat < seats; ++seat) augment({run, runs_[run].free});
}

/// Seats an edge of the run. If its class is full, one of that class's gives way, and so on.
void PointFlow::augment(Seat seat) {
  for (bool first = true;; first = false, ++moves_) {
    pace_();
    Run& run = runs_[seat.run];
    std::swap(class_of_[seat.place], class_of_[choose_place(run)]);
    if (first) ++run.free;
    const Index k = class_of_[seat.place];
    if (room_[k] > 0) {
      seats_[first_seat_[k] + --room_[k]] = seat;
      return;
    }
    std::swap(seat, random_seat(k));
  }
}

/// An unseated edge whose class has room, or a random one if a short look finds none.
Index PointFlow::choose_place(const Run& run) {
  const Index unseated = run.end - run.free;
  Index place = unseated > kLookAhead ? run.free + chance_.below(unseated) : run.free;
  for (Index look = std::min(unseated, kLookAhead); look > 0; --look) {
    if (room_[class_of_[place]] > 0) return place;
    if (++place == run.end) place = run.free;
  }
  return random_place(run);
}

/// The fractional flow through one edge, times the points left.
Index PointFlow::flow_at(const Run& run, Index of_class) const {
  return run.need > 0 ? run.need : left_ - need_[of_class] % left_;
}

/// An unseated edge, in proportion to its fractional flow, which only slack has unequal.
Index PointFlow::random_place(const Run& run) {
  for (;;) {
    const Index place = run.free + chance_.below(run.end - run.free);
    if (run.need > 0 || chance_.below(left_) < flow_at(run, class_of_[place])) return place;
  }
}

/// A seat of a full class, in proportion to 1 − its fractional flow. So an edge that needs every
/// remaining point never gives way. Those alone cannot fill a class at which another edge arrives.
PointFlow::Seat& PointFlow::random_seat(Index of_class) {
  const Index first = first_seat_[of_class];
  const Index count = first_seat_[of_class + 1] - first;
  if (count == 1) return seats_[first];
  for (;;) {
    Seat& seat = seats_[first + chance_.below(count)];
    if (chance_.below(left_) >= flow_at(runs_[seat.run], of_class)) return seat;
  }
}

/// Parts the seated edges of each run from the others, and drops the runs that are complete.
void PointFlow::split_runs() {
  for (Index k = 0; k < std::ssize(need_); ++k) need_[k] -= first_seat_[k + 1] - first_seat_[k];
  for (Index place = edges_; place < runs_.back().free; ++place) ++need_[class_of_[place]];
  runs_.pop_back();
  next_runs_.clear();
  for (const auto& [begin, end, need, free] : runs_) {
    if (need > 1) next_runs_.push_back({begin, free, need - 1, begin});
    if (free < end) next_runs_.push_back({free, end, need, free});
  }
  std::swap(runs_, next_runs_);
  --left_;
}

}  // namespace maskopt::hypergraph
