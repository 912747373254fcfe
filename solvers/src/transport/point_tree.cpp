#include "transport/point_tree.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <bit>

namespace maskopt::transporting {
namespace {

using Point = PointTree::Point;
using Cloud = PointTree::Cloud;

// Reading this many points costs about as much as bounding the boxes that would split them.
constexpr Index kLeaf = 16;
// A search reads about this many numbers.
constexpr Offset kWorkPerSearch = 1024;
constexpr double kRounding = 16 * std::numeric_limits<double>::epsilon();

/// Holds some targets, whose potentials lie below height + slope · u + bend · u², u = y − low.
///
/// Potentials rise steeply where mass moves far, and curve where it spreads, so a flat ceiling
/// would rule out few boxes.
struct Box {
  Point low = Point::Constant(kInfinity);
  Point high = Point::Constant(-kInfinity);
  Point slope = Point::Zero();
  Point bend = Point::Zero();
  Point stretch = Point::Ones();  ///< 1 / (1 − bend).
  double height = -kInfinity;

  [[nodiscard]] double rise(const Point& u) const { return ((slope + bend * u) * u).sum(); }
};

/// Least squares on a sample of the box's potentials. Any fit is correct, and a good one is fast.
void fit_surface(const Cloud& points, const VectorXd& g, Index first, Index last, Metric metric,
                 Box& box) {
  constexpr Index kFitted = 23;
  // Keeps the fit tame along directions that the points do not span.
  constexpr double kRidge = 1e-7;
  // The squared distance less the surface must stay convex.
  constexpr double kMostBend = 0.999;
  using Terms = Eigen::Vector<double, 2 * kTreeDimensions + 1>;
  const Point unit = (box.high > box.low).select((box.high - box.low).inverse(), 0.0);
  Eigen::Matrix<double, 7, 7> normal = kRidge * Eigen::Matrix<double, 7, 7>::Identity();
  Terms side = Terms::Zero();
  double level = -kInfinity;
  for (Index j = first; j < last; j += ((last - first) / kFitted) | 1) {
    if (g[j] == -kInfinity) continue;
    if (level == -kInfinity) level = g[j];
    const Point u = (points[j] - box.low) * unit;
    const Terms terms{u[0], u[1], u[2], u[0] * u[0], u[1] * u[1], u[2] * u[2], 1};
    normal.noalias() += terms * terms.transpose();
    side += terms * (g[j] - level);
  }
  const Terms fit = normal.llt().solve(side);
  const Point wanted = fit.segment<3>(3).array() * unit.square();
  const bool squared = metric == Metric::sqeuclidean;
  const Point bend = squared ? Point(wanted.min(kMostBend)) : Point::Zero();
  Point slope = fit.head<3>().array() * unit + (wanted - bend) * (box.high - box.low);
  // No potential rises faster than a distance does.
  if (!squared) slope = slope.max(-1.0).min(1.0);
  if (!(slope + bend).isFinite().all()) return;
  box.slope = slope;
  box.bend = bend;
  box.stretch = (1 - bend).inverse();
}

Box fit_box(const Cloud& points, const VectorXd& g, Index first, Index last, Metric metric) {
  Box box;
  for (Index j = first; j < last; ++j) {
    if (g[j] == -kInfinity) continue;
    box.low = box.low.min(points[j]);
    box.high = box.high.max(points[j]);
  }
  if (box.low[0] == kInfinity) return box;
  fit_surface(points, g, first, last, metric, box);
  for (Index j = first; j < last; ++j) {
    box.height = std::max(box.height, g[j] - box.rise(points[j] - box.low));
  }
  const Point size = box.high - box.low;
  box.height +=
      kRounding * (std::abs(box.height) + ((box.slope.abs() + box.bend.abs() * size) * size).sum());
  return box;
}

/// A complete binary tree over runs of targets, with the root at 1.
class Search {
 public:
  Search(const Cloud& targets, const VectorXd& g, Metric metric, const Team& team)
      : targets_(targets),
        g_(g),
        metric_(metric),
        leaves_(static_cast<Index>(std::bit_ceil((targets.size() + kLeaf - 1) / kLeaf))),
        boxes_(2 * static_cast<std::size_t>(leaves_)) {
    const auto count = static_cast<Index>(targets.size());
    team.run(static_cast<int>(std::bit_width(static_cast<unsigned>(leaves_))), [&](int depth) {
      const Index run = (leaves_ >> depth) * kLeaf;
      for (Index first = 0, box = 1 << depth; first < count; first += run) {
        boxes_[box++] = fit_box(targets, g, first, std::min(count, first + run), metric);
      }
    });
  }

  /// Up to `count` targets of least cost − g, all below `bar`. That figure is left in `mass`.
  void find(const Point& x, double bar, Index count, std::vector<Edge>& best) const {
    best.clear();
    Query query{x, bar, count, best};
    if (metric_ == Metric::sqeuclidean) return descend<Metric::sqeuclidean>(1, query);
    if (metric_ == Metric::euclidean) return descend<Metric::euclidean>(1, query);
    descend<Metric::cityblock>(1, query);
  }

 private:
  struct Query {
    Point x;
    double bar;
    Index count;
    std::vector<Edge>& best;
  };

  /// No target in the box has a smaller cost − g.
  template <Metric kMetric>
  [[nodiscard]] double bound(const Box& box, const Point& x) const {
    if (box.height == -kInfinity) return kInfinity;
    const Point offset = x - box.low;
    const Point size = box.high - box.low;
    if constexpr (kMetric == Metric::euclidean) {
      // The distance lies above its tangent plane at the box's centre, and above its least value.
      const Point half = size / 2;
      const double length = distance(kMetric, half - offset);
      const Point direction = (half - offset) / (length + std::numeric_limits<double>::min());
      const double plane = length - ((direction - box.slope).abs() * half).sum();
      const double floor =
          distance(kMetric, offset - offset.max(0.0).min(size)) - (box.slope.abs() * half).sum();
      return std::max(plane, floor) - kRounding * (length + size.sum()) - box.rise(half) -
             box.height;
    }
    const Point lowest =
        kMetric == Metric::sqeuclidean ? Point((offset + box.slope / 2) * box.stretch) : offset;
    const Point u = lowest.max(0.0).min(size);
    return distance(kMetric, offset - u) * (1 - kRounding) - box.rise(u) - box.height;
  }

  template <Metric kMetric>
  void descend(Index box, Query& query) const {
    if (box < leaves_) {
      const double left = bound<kMetric>(boxes_[2 * box], query.x);
      const double right = bound<kMetric>(boxes_[2 * box + 1], query.x);
      const Index nearer = 2 * box + (right < left ? 1 : 0);
      if (std::min(left, right) < query.bar) descend<kMetric>(nearer, query);
      if (std::max(left, right) < query.bar) descend<kMetric>(nearer ^ 1, query);
      return;
    }
    const Index first = (box - leaves_) * kLeaf;
    const Index last = std::min(first + kLeaf, static_cast<Index>(targets_.size()));
    std::vector<Edge>& best = query.best;
    for (Index j = first; j < last; ++j) {
      const double cost = distance(kMetric, query.x - targets_[j]);
      const double value = cost - g_[j];
      if (!(value < query.bar)) continue;
      if (std::ssize(best) < query.count) best.emplace_back();
      std::size_t at = best.size() - 1;
      for (; at > 0 && best[at - 1].mass > value; --at) best[at] = best[at - 1];
      best[at] = {j, cost, value};
      if (std::ssize(best) == query.count) query.bar = best.back().mass;
    }
  }

  const Cloud& targets_;
  const VectorXd& g_;
  Metric metric_;
  Index leaves_;
  std::vector<Box> boxes_;
};

Edges price_cloud(const Cloud& sources, const Cloud& targets, Metric metric, const Duals& duals,
                  const Pricing& pricing, const Team& team) {
  const Search search(targets, duals.g, metric, team);
  const auto rows = static_cast<Index>(sources.size());
  return build_edges(
      linalg::Blocks::split(rows, rows * kWorkPerSearch, 0), static_cast<Index>(targets.size()),
      team, [&](Index first, Index last, Edges& out) {
        std::vector<Edge> best;
        for (Index i = first; i < last; ++i) {
          best.clear();
          if (duals.f[i] > -kInfinity) {
            search.find(sources[i], duals.f[i] + pricing.ceiling, pricing.count, best);
          }
          for (Edge& edge : best) edge.mass = 0;
          out.add_row(best);
          if (i % kWorkPerSearch == 0) team.poll();
        }
      });
}

Cloud to_cloud(const Table& table) {
  Cloud cloud(table.rows(), Point::Zero());
  for (Index i = 0; i < table.rows(); ++i) {
    for (Index k = 0; k < table.cols(); ++k) cloud[i][k] = table(i, k);
  }
  return cloud;
}

}  // namespace

PointTree::PointTree(const Table& sources, const Table& targets, Metric metric)
    : sources_(to_cloud(sources)), targets_(to_cloud(targets)), metric_(metric) {}

Edges PointTree::price(const Duals& duals, const Pricing& pricing, const Team& team) const {
  return price_cloud(sources_, targets_, metric_, duals, pricing, team);
}

Edges PointTree::with_costs(const Edges& edges, const Team& /*team*/) const {
  Edges priced = edges;
  priced.for_each([&](Index i, Index j, Offset e) {
    priced.cost[e] = distance(metric_, sources_[i] - targets_[j]);
  });
  return priced;
}

void PointTree::complete_columns(Duals& duals, const Team& team) const {
  const VectorXd open = (duals.g.array() == -kInfinity).cast<double>();
  price_cloud(targets_, sources_, metric_, {zero_potentials(open), duals.f}, {kInfinity}, team)
      .for_each([&](Index j, Index i, Offset /*e*/) {
        duals.g[j] = distance(metric_, sources_[i] - targets_[j]) - duals.f[i];
      });
}

}  // namespace maskopt::transporting
