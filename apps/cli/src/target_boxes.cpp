#include "target_boxes.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace maskopt::cli {
namespace {

// A leaf's distances are one vectorised loop, which at this size costs about what two boxes do.
constexpr Index kLeafTargets = 32;

double coordinate(const MatrixView& points, Offset point, Offset k) {
  return std::visit([&](const auto* data) { return double{data[point * points.stride + k]}; },
                    points.data);
}

double term(Metric metric, double step) {
  return metric == Metric::cityblock ? std::abs(step) : step * step;
}

double finish(Metric metric, double sum) {
  return metric == Metric::euclidean ? std::sqrt(sum) : sum;
}

}  // namespace

double distance(const Points& points, Index source, Index target) {
  double sum = 0;
  for (Offset k = 0; k < points.sources.cols; ++k) {
    sum += term(points.metric,
                coordinate(points.sources, source, k) - coordinate(points.targets, target, k));
  }
  return finish(points.metric, sum);
}

bool all_finite(const MatrixView& points) {
  for (Offset point = 0; point < points.rows; ++point) {
    for (Offset k = 0; k < points.cols; ++k) {
      if (!std::isfinite(coordinate(points, point, k))) return false;
    }
  }
  return true;
}

struct TargetBoxes::Query {
  std::vector<double> source;
  double f;
  double cutoff;
  std::vector<Candidate>& found;
};

TargetBoxes::TargetBoxes(const Points& points, std::span<const double> g)
    : points_(points), g_(g), dim_(points.targets.cols), order_(indices(0, std::ssize(g))) {
  if (!order_.empty()) split(0, static_cast<Index>(order_.size()));
  for (Offset k = 0; k < dim_; ++k) {
    for (const Index target : order_) coordinates_.push_back(coordinate(points.targets, target, k));
  }
}

void TargetBoxes::split(Index begin, Index end) {
  const auto members = std::span(order_).subspan(begin, end - begin);
  const auto along = [&](Offset k) {
    return [this, k](Index target) { return coordinate(points_.targets, target, k); };
  };
  Offset longest = 0;
  double length = 0;
  for (Offset k = 0; k < dim_; ++k) {
    const auto [least, most] = std::ranges::minmax(members, {}, along(k));
    sides_.insert(sides_.end(), {along(k)(least), along(k)(most)});
    if (const double side = along(k)(most) - along(k)(least); side > length) {
      longest = k;
      length = side;
    }
  }
  const std::size_t box = boxes_.size();
  boxes_.push_back(
      {begin, end, 0, g_[std::ranges::max(members, {}, [&](Index j) { return g_[j]; })]});
  if (end - begin <= kLeafTargets) return;
  const Index half = (end - begin) / 2;
  std::ranges::nth_element(members, members.begin() + half, {}, along(longest));
  split(begin, begin + half);
  boxes_[box].second_half = static_cast<Index>(boxes_.size());
  split(begin + half, end);
}

template <Metric kMetric>
void TargetBoxes::search(Index box, const Query& query) const {
  const auto [begin, end, second_half, largest_g] = boxes_[box];
  double nearest = 0;
  for (Offset k = 0; k < dim_; ++k) {
    const double* side = &sides_[2 * (box * dim_ + k)];
    const double x = query.source[k];
    nearest += term(kMetric, x - std::min(std::max(x, side[0]), side[1]));
  }
  if (finish(kMetric, nearest) - query.f - largest_g >= query.cutoff) return;
  if (second_half != 0) {
    search<kMetric>(box + 1, query);
    return search<kMetric>(second_half, query);
  }
  const Index count = end - begin;
  std::array<double, kLeafTargets> sums{};
  for (Offset k = 0; k < dim_; ++k) {
    const double* targets = &coordinates_[k * order_.size() + begin];
    const double x = query.source[k];
    for (Index at = 0; at < count; ++at) sums[at] += term(kMetric, x - targets[at]);
  }
  for (Index at = 0; at < count; ++at) {
    const Index target = order_[begin + at];
    const double cost = finish(kMetric, sums[at]);
    if (cost - query.f - g_[target] < query.cutoff) query.found.push_back({target, cost});
  }
}

void TargetBoxes::find(Index source, double f, double cutoff, std::vector<Candidate>& found) const {
  found.clear();
  if (boxes_.empty()) return;
  Query query{std::vector<double>(dim_), f, cutoff, found};
  for (Offset k = 0; k < dim_; ++k) query.source[k] = coordinate(points_.sources, source, k);
  if (points_.metric == Metric::cityblock) return search<Metric::cityblock>(0, query);
  if (points_.metric == Metric::euclidean) return search<Metric::euclidean>(0, query);
  search<Metric::sqeuclidean>(0, query);
}

}  // namespace maskopt::cli
