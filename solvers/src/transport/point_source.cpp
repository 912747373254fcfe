#include "transport/point_source.hpp"

#include <algorithm>

#include "maskopt/linalg/distances.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {
namespace {

using linalg::kPackedPoints;

// Distances that fit this are computed once instead of once a pass, as products of Q and K are.
constexpr Offset kMostDistanceBytes = Offset{17} << 20;
// So many rows share each stretch of the targets while it is in the nearest cache.
constexpr Offset kTileRows = 8;
constexpr Offset kStretchNumbers = 2048;

class PointSource : public linalg::Source {
 public:
  PointSource(const Points& points, const Team& team)
      : Source(points.sources.rows, points.targets.rows, points.sources.rows * points.targets.rows,
               points.targets.rows),
        sources_(to_table(points.sources)),
        metric_(points.metric),
        stride_((Offset{cols()} + kPackedPoints - 1) / kPackedPoints * kPackedPoints),
        packs_(stride_ * sources_.cols(), 0.0) {
    const Table targets = to_table(points.targets);
    for (Offset j = 0; j < cols(); ++j) {
      const Offset place = j % kPackedPoints;
      for (Offset k = 0; k < targets.cols(); ++k) {
        packs_[(j - place) * targets.cols() + k * kPackedPoints + place] = targets(j, k);
      }
    }
    if (rows() * stride_ * Offset{sizeof(double)} > kMostDistanceBytes) return;
    kept_.resize(rows() * stride_);
    const auto blocks = linalg::Blocks::split(rows(), pairs(), 0);
    team.run(blocks.count, [&](int b) {
      measure(indices(blocks.begin(b), blocks.end(b)), kept_.data() + blocks.begin(b) * stride_);
    });
  }

  void visit(std::span<const Index> rows, const linalg::RowVisitor& visitor) const override {
    if (!computed()) {
      for (const Index i : rows) visitor(i, {kept_.data() + i * stride_, nullptr, cols()});
      return;
    }
    linalg::Buffer<double> tile(std::min(kTileRows, std::ssize(rows)) * stride_);
    while (!rows.empty()) {
      const auto some = rows.first(std::min(kTileRows, std::ssize(rows)));
      measure(some, tile.data());
      for (const double* values = tile.data(); const Index i : some) {
        visitor(i, {std::exchange(values, values + stride_), nullptr, cols()});
      }
      rows = rows.subspan(some.size());
    }
  }

  [[nodiscard]] bool computed() const override { return kept_.empty(); }

 private:
  void measure(std::span<const Index> rows, double* out) const {
    const Offset dimension = sources_.cols();
    const Offset stretch = (1 + kStretchNumbers / dimension / kPackedPoints) * kPackedPoints;
    for (Offset first = 0; first < stride_; first += stretch) {
      const auto packs = std::span(packs_).subspan(first * dimension,
                                                   std::min(stretch, stride_ - first) * dimension);
      for (Offset k = 0; k < std::ssize(rows); ++k) {
        const double* point = sources_.row(rows[k]).data();
        linalg::negated_distances({point, point + dimension}, packs, metric_,
                                  out + k * stride_ + first);
      }
    }
  }

  Table sources_;
  Metric metric_;
  Offset stride_;
  linalg::Buffer<double> packs_;
  linalg::Buffer<double> kept_;
};

std::unique_ptr<linalg::Source> listed_source(const Points& points, const PatternView& list,
                                              const Team& team) {
  const Table sources = to_table(points.sources);
  const Table targets = to_table(points.targets);
  const auto blocks = linalg::Blocks::split(list.rows, std::ssize(list.columns), 0);
  std::vector<linalg::RowBlock<double>> parts(blocks.count);
  team.run(blocks.count, [&](int b) {
    std::vector<Index> columns;
    for (Index i = blocks.begin(b); i < blocks.end(b); ++i) {
      columns.assign(list.row(i).begin(), list.row(i).end());
      std::ranges::sort(columns);
      columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
      for (const Index j : columns) {
        parts[b].add(j, -distance(points.metric, sources.row(i) - targets.row(j)));
      }
      parts[b].end_row();
    }
  });
  return make_source(list.cols, std::move(parts));
}

}  // namespace

std::unique_ptr<linalg::Source> point_source(const Points& points, const Team& team) {
  if (const auto* list = std::get_if<PatternView>(&points.allowed)) {
    return listed_source(points, *list, team);
  }
  return std::make_unique<PointSource>(points, team);
}

}  // namespace maskopt::transporting
