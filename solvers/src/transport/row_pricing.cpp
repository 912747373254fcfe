// The pairs of least reduced cost, from a scan of each row.
#include <algorithm>
#include <cmath>

#include "maskopt/linalg/least.hpp"
#include "maskopt/linalg/random.hpp"
#include "maskopt/linalg/scan.hpp"
#include "transport/row_costs.hpp"

namespace maskopt::transporting {
namespace {

using linalg::Hits;
using linalg::Row;

/// A number below `count`, from a row and a place in it.
std::uint64_t draw(Index row, Index place, std::uint64_t count) {
  return (linalg::scramble((Offset{row} << 32) + place) >> 32U) * count >> 32U;
}

/// Keeps the best hit of each of `runs` equal runs, which is far quicker than ranking them all.
void thin(Hits& hits, Index runs, Index row) {
  float* values = hits.values.data();
  for (Index run = 0; run < runs; ++run) {
    float* first = values + Offset{hits.count} * run / runs;
    float* last = values + Offset{hits.count} * (run + 1) / runs;
    const float best = Eigen::Map<Eigen::ArrayXf>(first, last - first).maxCoeff();
    float* middle = first + draw(row, run, last - first);
    const float* found = std::find(middle, last, best);
    if (found == last) found = std::find(first, middle, best);
    hits.positions[run] = hits.positions[found - values];
    values[run] = best;
  }
  hits.count = runs;
}

/// Keeps about the `count` best hits, in the order of the row. Ties fall at random, as always
/// taking the first would leave most columns without an edge.
void keep_best(Hits& hits, Index count, Index row, std::vector<float>& scratch) {
  // Below this many hits for each that is kept, ranking them all is cheap.
  constexpr Offset kCrowded = 8;
  if (hits.count <= count) return;
  if (hits.count > kCrowded * count) thin(hits, 2 * count, row);
  scratch.assign(hits.values.begin(), hits.values.begin() + hits.count);
  std::ranges::nth_element(scratch, scratch.begin() + count - 1, std::greater());
  const float bar = scratch[count - 1];
  auto ties = static_cast<std::uint64_t>(std::ranges::count(scratch, bar));
  auto room = static_cast<std::uint64_t>(std::count(scratch.begin(), scratch.begin() + count, bar));
  Index kept = 0;
  for (Index k = 0; k < hits.count; ++k) {
    bool keep = hits.values[k] > bar;
    if (hits.values[k] == bar) {
      keep = draw(row, k, ties--) < room;
      room -= keep ? 1 : 0;
    }
    hits.positions[kept] = hits.positions[k];
    kept += keep ? 1 : 0;
  }
  hits.count = kept;
}

/// The float32 cutoff just past `-ceiling`, so that rounding loses no pair.
float cutoff_for(double ceiling) {
  return static_cast<float>(-ceiling - 0x1p-22 * std::abs(ceiling) - 0x1p-126);
}

/// One thread's room for pricing rows.
class RowPricer {
 public:
  RowPricer(const RowCosts& costs, const Duals& duals, const linalg::Prices& prices, double scale)
      : costs_(costs),
        duals_(duals),
        prices_(prices),
        scale_(scale),
        hits_(costs.source->longest_row()) {}

  /// The best pairs as float32 ranks them, or pairs at random if `slope` is 0.
  std::span<Edge> rough(Index i, const Row& row, const Pricing& pricing, double slope) {
    // Beyond this range float32 cannot hold the scale.
    const bool precise = pricing.exact || slope == 0 || scale_ < 1e-20 || scale_ > 1e20;
    scan(row, prices_, {costs_.sign * duals_.f[i], -costs_.sign * slope / scale_, precise},
         cutoff_for(pricing.ceiling / scale_), hits_);
    keep_best(hits_, pricing.count, i, scratch_);
    return edges_at(i, row, std::span(hits_.positions).first(hits_.count));
  }

  /// The best pair of all and some of the next, if they are below the ceiling.
  std::span<Edge> exact(Index i, const Row& row, const Pricing& pricing) {
    const auto below = [&](double reduced) { return reduced - duals_.f[i] < pricing.ceiling; };
    const linalg::TwoLeast near = two_least(row, costs_.sign, duals_.g.data());
    if (!below(near.least - row.error)) return {};
    const Edge best = best_of(i, row, near);
    if (!below(reduced(best))) return {};
    found_.clear();
    if (pricing.count > 1 && below(near.second - row.error)) rough(i, row, pricing, 1);
    std::erase_if(found_, [&](const Edge& edge) {
      return edge.column == best.column || !below(reduced(edge));
    });
    if (std::ssize(found_) == pricing.count) found_.pop_back();
    found_.push_back(best);
    return found_;
  }

 private:
  [[nodiscard]] double reduced(const Edge& edge) const { return edge.cost - duals_.g[edge.column]; }

  /// Looks again at every pair that the row's rounding could have kept from being the best.
  Edge best_of(Index i, const Row& row, const linalg::TwoLeast& near) {
    if (row.error == 0 || near.second - near.least > 2 * row.error) {
      return edges_at(i, row, {&near.position, 1})[0];
    }
    scan(row, prices_, {costs_.sign * near.least, -costs_.sign / row.error, true}, cutoff_for(2),
         hits_);
    hits_.positions[hits_.count] = near.position;
    return std::ranges::min(edges_at(i, row, std::span(hits_.positions).first(hits_.count + 1)), {},
                            [&](const Edge& edge) { return reduced(edge); });
  }

  std::span<Edge> edges_at(Index i, const Row& row, std::span<const Index> positions) {
    values_.resize(positions.size());
    costs_.source->exact(i, row, positions, values_.data());
    found_.resize(positions.size());
    for (std::size_t k = 0; k < positions.size(); ++k) {
      found_[k] = {row.column(positions[k]), costs_.sign * values_[k]};
    }
    return found_;
  }

  const RowCosts& costs_;
  const Duals& duals_;
  const linalg::Prices& prices_;
  double scale_;
  Hits hits_;
  std::vector<float> scratch_;
  std::vector<double> values_;
  std::vector<Edge> found_;
};

/// The edges that `choose(pricer, i, row)` gives for each row that takes part.
template <class Choose>
Edges select(const RowCosts& costs, const Duals& duals, const Team& team, const Choose& choose) {
  const double scale = costs.scale();
  VectorXd signed_g = costs.sign * duals.g;
  const linalg::Prices prices(span_of(signed_g));
  const auto fill = [&](Index first, Index last, Edges& out) {
    RowPricer pricer(costs, duals, prices, scale);
    std::vector<Index> rows = indices(first, last);
    std::erase_if(rows, [&](Index i) { return duals.f[i] == -kInfinity; });
    costs.source->visit(rows, [&](Index i, const Row& row) {
      while (first + out.rows() < i) out.end_row();
      out.add_row(choose(pricer, i, row));
    });
    while (first + out.rows() < last) out.end_row();
  };
  return build_edges(costs.blocks(), costs.source->cols(), team, fill);
}

}  // namespace

Edges RowCosts::price(const Duals& duals, const Pricing& pricing, const Team& team) const {
  return select(*this, duals, team, [&](RowPricer& pricer, Index i, const Row& row) {
    return pricing.exact ? pricer.exact(i, row, pricing) : pricer.rough(i, row, pricing, 1);
  });
}

Edges RowCosts::sample(const Duals& duals, Index count, const Team& team) const {
  return select(*this, duals, team, [&](RowPricer& pricer, Index i, const Row& row) {
    return pricer.rough(i, row, {kInfinity, count}, 0);
  });
}

Edges RowCosts::with_costs(const Edges& edges, const Team& team) const {
  return build_edges(blocks(), source->cols(), team, [&](Index first, Index last, Edges& out) {
    source->visit_range(first, last, [&](Index i, const Row& row) {
      for (Offset e = edges.begin(i); e < edges.end(i); ++e) {
        Edge edge = edges[e];
        const Index at = row.position(edge.column);
        if (at >= row.length || row.column(at) != edge.column || std::isinf(row.value(at)))
          continue;
        source->exact(i, row, {&at, 1}, &edge.cost);
        edge.cost *= sign;
        out.add(edge);
      }
      out.end_row();
    });
  });
}

void RowCosts::complete_columns(Duals& duals, const Team& /*team*/) const {
  const Eigen::ArrayX<bool> open = duals.g.array() == -kInfinity;
  duals.g = open.select(kInfinity, duals.g);
  source->visit_range(0, source->rows(), [&](Index i, const Row& row) {
    for (Index at = 0; at < row.length; ++at) {
      const Index j = row.column(at);
      if (!open[j] || !(sign * row.value(at) - row.error - duals.f[i] < duals.g[j])) continue;
      double value = 0;
      source->exact(i, row, {&at, 1}, &value);
      duals.g[j] = std::min(duals.g[j], sign * value - duals.f[i]);
    }
  });
}

}  // namespace maskopt::transporting
