#include "transport/semi_dual.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "maskopt/linalg/least.hpp"
#include "maskopt/linalg/random.hpp"
#include "maskopt/linalg/scan.hpp"
#include "maskopt/linalg/soft_min.hpp"

namespace maskopt::transporting {
namespace {

using linalg::Row;

// A column whose sum has underflowed is scaled by this much in a sweep.
constexpr double kLongestSweep = 1e17;
// A pair with more than this share of its row's mass is heavy.
constexpr double kHeavy = 1.0 / 32;
// A row is scanned again at a higher level until it has this few pairs, or keeps that share of
// them.
constexpr Index kShortEnough = 32;
constexpr double kWorthAnother = 0.75;
// Each row reads the table of noise from one of at most this many places.
constexpr Index kNoiseShifts = 4096;

/// Lowers the gains, whose largest is 0, by the level at which their positive parts sum to
/// `amount`, and returns that level. This is Michelot's projection onto a simplex.
template <class Real>
double project(std::span<Real> gains, double amount) {
  linalg::Buffer<Real> scratch(gains.size());
  std::span<const Real> above = gains;
  double level = -amount;
  for (std::size_t before = 0;; before = above.size()) {
    // The largest gain always stays. No branch depends on a gain, as half would be mispredicted.
    std::size_t kept = 0;
    for (const Real gain : above) {
      scratch[kept] = gain;
      kept += gain >= level ? 1 : 0;
    }
    if (kept == before) break;
    above = {scratch.data(), kept};
    const double sum = Eigen::Map<const Eigen::VectorX<Real>>(above.data(), kept).sum();
    level = (sum - amount) / static_cast<double>(kept);
  }
  Eigen::Map<Eigen::ArrayX<Real>> all(gains.data(), std::ssize(gains));
  all = (all - static_cast<Real>(level)).max(0);
  return level;
}

/// How much of the `sum` of a row's weights lies on pairs that are not heavy. Those are all that
/// joins a sharp row to the rest of the plan, so they set the unit of its sample.
template <class Real>
double light_weight(const Real* weights, Index length, double sum, const linalg::Prices& no_prices,
                    linalg::Hits& hits) {
  constexpr double kRounding = 16 * std::numeric_limits<Real>::epsilon();
  linalg::scan({weights, nullptr, length}, no_prices, {}, static_cast<float>(kHeavy * sum), hits);
  double light = sum;
  for (const Index k : std::span(hits.positions).first(hits.count)) light -= weights[k];
  return std::max(light, kRounding * sum);
}

/// Cuts a row down to the pairs that a quadratic plan might use, which are usually very few.
class Shortlist {
 public:
  Shortlist(const RowCosts& costs, const VectorXd& g)
      : costs_(costs),
        g_(g),
        signed_g_(costs.sign * g),
        prices_(span_of(signed_g_)),
        hits_(costs.source->longest_row()),
        values_(hits_.values.size()) {}

  /// No pair with mass lies more than `reach` above the row's least cost − g.
  Row of(Index i, const Row& row, double reach) {
    constexpr double kRounding = 16 * std::numeric_limits<double>::epsilon();
    const double sign = costs_.sign;
    const double least = two_least(row, sign, g_.data()).least;
    const double rounding = kRounding * (std::abs(least) + std::abs(costs_.least[i]));
    reach += rounding;
    if (!std::isnormal(reach)) return row;
    // Any set of gains bounds the level from below, by its mean less its share of the reach.
    double level = -1;
    for (double before = kInfinity;; before = hits_.count) {
      const auto cutoff = static_cast<float>(1.001 * level - 2 * rounding / reach);
      scan(row, prices_, {sign * least, -sign / reach, true}, cutoff, hits_);
      if (hits_.count <= kShortEnough || hits_.count > kWorthAnother * before) break;
      const auto gains = Eigen::ArrayXf::Map(hits_.values.data(), hits_.count);
      level = (gains.cast<double>().sum() - 1) / hits_.count;
    }
    if (2 * Offset{hits_.count} > row.length) return row;
    const auto positions = std::span(hits_.positions).first(hits_.count);
    costs_.source->Source::exact(i, row, positions, values_.data());
    for (Index& at : positions) at = row.column(at);
    return {static_cast<const double*>(values_.data()), positions.data(), hits_.count};
  }

 private:
  const RowCosts& costs_;
  const VectorXd& g_;
  VectorXd signed_g_;
  linalg::Prices prices_;
  linalg::Hits hits_;
  linalg::Buffer<double> values_;
};

}  // namespace

template <class Real>
SemiDual::RowShare SemiDual::share(Index i, const Row& row, const Real* g, double weight,
                                   Real* out) const {
  const double mass = masses_.source[i];
  if (!quadratic_) {
    const auto [least, sum] = linalg::soft_min(row, {costs_.sign, weight, costs_.least[i]}, g, out);
    if (!(sum > 0)) return {};
    const double factor = mass / sum;
    const double f = least + weight * std::log(factor);
    return {f, f - costs_.least[i], least, factor, weight * mass};
  }
  if (row.length == 0) return {};
  Eigen::Map<Eigen::ArrayX<Real>> gains(out, row.length);
  std::visit(
      [&, base = costs_.least[i], sign = costs_.sign](const auto* values) {
        for (Index at = 0; at < row.length; ++at)
          out[at] = g[row.column(at)] + (base - sign * values[at]);
      },
      row.values);
  const Real top = gains.maxCoeff();
  if (!std::isfinite(top)) return {};
  gains -= top;
  const double least = costs_.least[i] - top;
  const double level = project(std::span(out, row.length), weight * mass);
  // As shares of the row, whose squares cannot underflow.
  const double squares = (gains / (weight * mass)).square().sum();
  return {least - level, -top - level, least, 1 / weight, squares * (weight * mass) * mass / 2};
}

template <class Real>
Evaluation SemiDual::evaluate_as(const VectorXd& g, double weight, double sampling) {
  const linalg::Source& source = *costs_.source;
  const linalg::Blocks blocks = costs_.blocks();
  const double total = masses_.source.sum();
  const std::vector<Real> potential(g.begin(), g.end());
  Eigen::MatrixX<Real> sums = Eigen::MatrixX<Real>::Zero(source.cols(), blocks.count);
  VectorXd penalties = VectorXd::Zero(source.rows());
  const VectorXd unset = VectorXd::Zero(source.rows());
  Evaluation at{unset, unset, unset};
  const std::vector<double> zeros(sampling > 0 ? source.cols() : 0);
  const linalg::Prices no_prices(zeros);
  const Index shifts = std::min(kNoiseShifts, source.rows());
  while (sampling > 0 && std::ssize(noise_) < source.cols() + shifts) {
    noise_.push_back(static_cast<float>(linalg::scramble(noise_.size()) | 1U) * 0x1p-64F);
  }
  const auto fill = [&](Index first, Index last, Edges& out) {
    int block = 0;
    while (blocks.begin(block) < first) ++block;
    linalg::Buffer<Real> weights(source.longest_row() + linalg::kSoftPadding);
    Eigen::ArrayXf odds(sampling > 0 ? source.longest_row() : 0);
    std::optional<linalg::Hits> hits;
    if (sampling > 0) hits.emplace(source.longest_row());
    std::optional<Shortlist> shortlist;
    if (quadratic_) shortlist.emplace(costs_, g);
    source.visit_range(first, last, [&](Index i, const Row& whole) {
      const Row row = shortlist ? shortlist->of(i, whole, weight * masses_.source[i]) : whole;
      const RowShare own = masses_.source[i] > 0
                               ? share(i, row, potential.data(), weight, weights.data())
                               : RowShare{-kInfinity, -kInfinity, -kInfinity, 0, 0};
      at.f[i] = own.f;
      at.lift[i] = own.lift;
      at.least[i] = own.least;
      penalties[i] = own.penalty;
      if (own.factor > 0) {
        linalg::add_weights(row, weights.data(), static_cast<Real>(own.factor / total),
                            sums.col(block).data());
      }
      if (sampling == 0) return;
      if (own.factor > 0) {
        // A pair lighter than `unit` is kept by chance, at that weight, which leaves cuts unbiased.
        // All pairs of a quadratic plan weigh the same.
        const Eigen::Map<const Eigen::ArrayX<Real>> shares(weights.data(), row.length);
        const double unit =
            sampling * (quadratic_ ? static_cast<double>((shares > 0).count())
                                   : own.factor * light_weight(weights.data(), row.length,
                                                               masses_.source[i] / own.factor,
                                                               no_prices, *hits));
        const Eigen::Map<const Eigen::ArrayXf> noise(&noise_[linalg::scramble(i) % shifts],
                                                     row.length);
        if (quadratic_) {
          odds.head(row.length) =
              (shares > 0).template cast<float>() / static_cast<float>(unit) - noise;
        } else {
          odds.head(row.length) =
              (static_cast<Real>(own.factor / unit) * shares).template cast<float>() - noise;
        }
        linalg::scan({static_cast<const float*>(odds.data()), nullptr, row.length}, no_prices, {},
                     0, *hits);
        for (const Index k : std::span(hits->positions).first(hits->count)) {
          const double slope = std::max(quadratic_ ? 1 : own.factor * weights[k], unit);
          out.add({row.column(k), 0, slope / weight});
        }
      }
      out.end_row();
    });
  };
  if (sampling > 0) {
    at.curvature = build_edges(blocks, source.cols(), team_, fill);
  } else {
    team_.run(blocks.count, [&](int b) { fill(blocks.begin(b), blocks.end(b), at.curvature); });
  }
  at.column_sums = total * sums.rowwise().sum().template cast<double>();
  at.residual = (at.column_sums - masses_.target).lpNorm<1>() / total;
  at.value = weighted_sum(masses_.source, at.f) + weighted_sum(masses_.target, g) - penalties.sum();
  at.noise = 16 * std::numeric_limits<Real>::epsilon() *
             (weighted_sum(masses_.source, at.f.cwiseAbs()) +
              weighted_sum(masses_.target, g.cwiseAbs()) + penalties.sum());
  return at;
}

Evaluation SemiDual::evaluate(const VectorXd& g, double weight, const Pass& pass) {
  const bool narrow = pass.rough && !quadratic_ && suits_float32(weight);
  return narrow ? evaluate_as<float>(g, weight, pass.sampling)
                : evaluate_as<double>(g, weight, pass.sampling);
}

VectorXd column_step(const VectorXd& target, const VectorXd& sums, double temperature) {
  // Makes the ratio 1 for a column without mass.
  constexpr double kTiny = std::numeric_limits<double>::min();
  VectorXd step = ((target.array() + kTiny) / (sums.array() + kTiny)).min(kLongestSweep).max(kTiny);
  linalg::take_logarithms(span_of(step));
  step *= temperature;
  return step;
}

VectorXd SemiDual::ceilings(const VectorXd& lift, double weight) const {
  const linalg::Blocks blocks = costs_.blocks();
  const double* target = masses_.target.data();
  // An offset up to this size rounds away little that the potentials hold.
  const double harmless = 16 * largest_finite(lift);
  const double heaviest = masses_.target.maxCoeff();
  Eigen::MatrixXd least = Eigen::MatrixXd::Constant(masses_.target.size(), blocks.count, kInfinity);
  team_.run(blocks.count, [&](int b) {
    double* own = least.col(b).data();
    costs_.source->visit_range(blocks.begin(b), blocks.end(b), [&](Index i, const Row& row) {
      const double mass = masses_.source[i];
      const double base = costs_.least[i];
      if (mass == 0 || base == kInfinity) return;
      if (mass >= heaviest && std::abs(base) <= harmless) {
        return lower_columns(row, costs_.sign, base + lift[i], own);
      }
      std::visit(
          [&](const auto* values) {
            for (Index at = 0; at < row.length; ++at) {
              const Index j = row.column(at);
              const double bar =
                  mass >= target[j] ? costs_.sign * values[at] - base - lift[i] : kInfinity;
              own[j] = std::min(own[j], bar);
            }
          },
          row.values);
    });
  });
  const VectorXd gains = quadratic_ ? masses_.target : VectorXd(masses_.target.array().log());
  return (masses_.target.array() > 0)
      .select(least.rowwise().minCoeff() + weight * gains, kInfinity);
}

void SemiDual::visit(const VectorXd& g, double weight, Index first, Index last,
                     const PlanVisitor& visitor) const {
  linalg::Buffer<double> weights(costs_.source->longest_row() + linalg::kSoftPadding);
  const VectorXd ones = VectorXd::Ones(g.size());
  std::optional<Shortlist> shortlist;
  if (quadratic_) shortlist.emplace(costs_, g);
  costs_.source->visit_range(first, last, [&](Index i, const Row& whole) {
    if (masses_.source[i] == 0) return;
    const Row row = shortlist ? shortlist->of(i, whole, weight * masses_.source[i]) : whole;
    const double factor = share(i, row, g.data(), weight, weights.data()).factor;
    if (factor > 0)
      visitor(i, row, {static_cast<const double*>(weights.data()), factor, ones.data()});
  });
}

}  // namespace maskopt::transporting
