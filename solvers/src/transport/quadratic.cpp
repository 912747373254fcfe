#include "transport/quadratic.hpp"

#include <algorithm>
#include <cmath>

#include "maskopt/linalg/schur.hpp"
#include "transport/exact.hpp"

namespace maskopt::transporting {
namespace {

using Eigen::ArrayXd;

// Each row brings this many of its cheapest pairs, which nearly always spares a second round.
constexpr Index kCandidates = 12;
// And at most this many of the guess's, in case the plan is much denser than a vertex.
constexpr Index kGuessed = 64;
// A step aims at no less than this share of the barrier, and at more after a short step.
constexpr double kLeastCentring = 0.1;
// It goes this share of the way to the boundary. A short step keeps further off, or the same edge
// would block the next.
constexpr double kToBoundary = 0.95;
constexpr double kLeastToBoundary = 0.5;
// A looser solve would leave light columns wrong, and they would block the step.
constexpr double kCgTolerance = 1e-9;
constexpr int kCgSteps = 500;
// Settles the free constant of each component, and is below the lightest share that counts.
constexpr double kRidge = 1e-15;
// The barrier ends at this share of a usual edge's f + g − cost, or of the potentials' size.
constexpr double kLastBarrier = 1e-10;
constexpr double kFinestBarrier = 1e-14;
// If so many steps do not halve the barrier, rounding has the last word.
constexpr int kStalled = 50;
// Lighter shares of the mass are lost in the rounding of the others, and would block every step.
constexpr double kLightest = 1e-13;
// Nor may an edge block a step while it holds less than this, which no tolerance would notice.
constexpr double kLeastBlocking = 1e-11;
// Pairs that are left out may want this share of the tolerance.
constexpr double kOutside = 0.1;

/// Follows mass × slack = barrier × capacity on a fixed list of edges that holds a feasible plan.
/// Masses are shares of the total, and costs are in units of the first barrier.
class Barrier {
 public:
  Barrier(const Problem& problem, const Masses& shares, const Edges& edges, Duals& duals)
      : problem_(problem), edges_(edges), duals_(duals), shares_(shares), capacity_(edges.size()) {
    edges.for_each([&](Index i, Index j, Offset e) {
      capacity_[e] = std::min(shares_.source[i], shares_.target[j]);
    });
    const ArrayXd sizes = reduced_costs().abs();
    const double weight = problem.options.quadratic * problem.total;
    unit_ = std::max(typical({sizes.data(), sizes.data() + sizes.size()}), weight / problem.cols);
    weight_ = weight / unit_;
    slack_ = (sizes / unit_).max(1) + weight_ * capacity_;
    mass_ = capacity_ / slack_;
  }

  /// In the problem's units of cost.
  [[nodiscard]] double barrier() const { return barrier_ * unit_; }

  void step() {
    const double centring = std::max(kLeastCentring, (1 - length_) * (1 - length_));
    // With rise = df + dg, a full step leads to the mass base + slope × rise.
    const ArrayXd reduced = reduced_costs() / unit_;
    const ArrayXd inverse = (slack_ + weight_ * mass_).inverse();
    const Eigen::ArrayXf slope = (mass_ * inverse).cast<float>();
    const ArrayXd base = (centring * barrier_ * capacity_ + mass_ * (slack_ - reduced)) * inverse;
    // The residual falls no faster than the barrier. Edges that no plan can use would otherwise
    // empty too soon, and drive the potentials apart.
    const linalg::SchurSolution move =
        direction(slope, unmet(base - centring * mass_, 1 - centring));
    const ArrayXd rise = on_edges(move.rows, move.columns);
    const ArrayXd mass = base + slope.cast<double>() * rise;
    const ArrayXd slack = reduced + weight_ * mass - rise;

    // Rounding steers the edges that hold next to nothing, so they are held back one by one.
    const auto left_over = (mass / mass_).min(slack / slack_);
    const double fall = 1 - (mass_ > kLeastBlocking).select(left_over, 1.0).minCoeff();
    const double reach = 1 / std::max(fall, kToBoundary);
    length_ = reach * std::min(kToBoundary, kLeastToBoundary + reach);
    mass_ = (mass_ + length_ * (mass - mass_)).max((1 - kToBoundary) * mass_);
    slack_ = (slack_ + length_ * (slack - slack_)).max((1 - kToBoundary) * slack_);
    duals_.f += length_ * unit_ * move.rows;
    duals_.g += length_ * unit_ * move.columns;
    barrier_ = (mass_ * slack_ / capacity_).mean();

    const Masses left = unmet(mass_, 1);
    problem_.record("newton", 0,
                    {.active_edges = static_cast<double>(edges_.size()),
                     .primal_residual = left.source.lpNorm<1>() + left.target.lpNorm<1>(),
                     .dual_residual = (mass_ * (slack - slack_).abs()).sum() * unit_,
                     .gap = (mass_ * slack_).sum() * unit_ * problem_.total,
                     .step = length_,
                     .cg_steps = static_cast<double>(move.steps),
                     .forest = 1,
                     .sigma_max = move.coupling});
  }

 private:
  [[nodiscard]] linalg::SchurSolution direction(const Eigen::ArrayXf& slope,
                                                const Masses& missing) const {
    VectorXd ridge = VectorXd::Zero(problem_.cols);
    edges_.for_each([&](Index /*i*/, Index j, Offset e) { ridge[j] += kRidge * slope[e]; });
    const std::span weights(slope.data(), slope.data() + slope.size());
    return solve({edges_.pattern.view(), weights, ridge, missing.source, missing.target},
                 VectorXd::Zero(problem_.cols), {kCgTolerance, kCgSteps, true, kPowerSteps},
                 problem_.team);
  }

  [[nodiscard]] ArrayXd on_edges(const VectorXd& rows, const VectorXd& columns) const {
    ArrayXd sums(edges_.size());
    edges_.for_each([&](Index i, Index j, Offset e) { sums[e] = rows[i] + columns[j]; });
    return sums;
  }

  /// In the problem's units of cost.
  [[nodiscard]] ArrayXd reduced_costs() const {
    const Eigen::Map<const ArrayXd> costs(edges_.cost.data(), edges_.size());
    return costs - on_edges(duals_.f, duals_.g);
  }

  /// What these masses leave of that part of each share.
  [[nodiscard]] Masses unmet(const ArrayXd& mass, double part) const {
    Masses left{part * shares_.source, part * shares_.target};
    edges_.for_each([&](Index i, Index j, Offset e) {
      left.source[i] -= mass[e];
      left.target[j] -= mass[e];
    });
    return left;
  }

  const Problem& problem_;
  const Edges& edges_;
  Duals& duals_;
  const Masses& shares_;
  ArrayXd capacity_;
  ArrayXd mass_;
  ArrayXd slack_;
  double unit_;
  double weight_;
  double barrier_ = 1;
  double length_ = 1;
};

void solve_on_edges(const Problem& problem, const Masses& shares, const Edges& edges,
                    Duals& duals) {
  const double goal =
      std::max(kLastBarrier * problem.options.quadratic * problem.total / problem.cols,
               kFinestBarrier * (largest_finite(duals.f) + largest_finite(duals.g)));
  Barrier path(problem, shares, edges, duals);
  double milestone = kInfinity;
  for (int slow = 0; slow < kStalled && path.barrier() > goal; ++slow) {
    path.step();
    if (!(path.barrier() < milestone / 2)) continue;
    milestone = path.barrier();
    slow = 0;
  }
}

/// What the potentials would put on the pairs of `wanted` that are not among the `edges`.
double mass_outside(const Problem& problem, const Edges& wanted, const Edges& edges,
                    const Duals& duals) {
  double mass = 0;
  wanted.for_each([&](Index i, Index j, Offset e) {
    if (std::ranges::binary_search(edges.pattern.row(i), j)) return;
    const double gain = duals.f[i] + duals.g[j] - wanted.cost[e];
    mass += std::min(
        {gain / problem.options.quadratic, problem.masses.source[i], problem.masses.target[j]});
  });
  return mass;
}

/// Lowers the `exact` potential of each column that the barrier left out until it takes no mass.
VectorXd revive(const Problem& problem, const RowCosts& costs, Duals duals, const VectorXd& exact) {
  const Eigen::ArrayX<bool> left_out = duals.g.array() == -kInfinity;
  if (left_out.any()) costs.complete_columns(duals, problem.team);
  return left_out.select(duals.g.cwiseMin(exact), duals.g) + zero_potentials(problem.masses.target);
}

}  // namespace

VectorXd follow_quadratic_path(const Problem& problem, const RowCosts& costs, const Duals& guess) {
  const Team& team = problem.team;
  const Pricing open{0, problem.cols, true};
  // The quadratic term cannot make up for a larger reduced cost.
  const double reach = problem.options.quadratic * problem.total;
  const Pricing nearest{reach, kCandidates * row_share(problem.masses), true};
  Vertex exact = solve_exactly(problem, costs);
  exact.plan.keep_if([&](Offset e) { return exact.plan.mass[e] > kLightest * problem.total; });
  Masses shares{VectorXd::Zero(problem.rows), VectorXd::Zero(problem.cols)};
  exact.plan.for_each([&](Index i, Index j, Offset e) {
    shares.source[i] += exact.plan.mass[e] / problem.total;
    shares.target[j] += exact.plan.mass[e] / problem.total;
  });
  const auto with_shares = [&](const Duals& duals) {
    return Duals{duals.f + zero_potentials(shares.source),
                 duals.g + zero_potentials(shares.target)};
  };
  const Duals start = with_shares(exact.duals);
  const Pricing guessed{0, kGuessed * row_share(problem.masses)};
  Edges edges = unite(unite(exact.plan, costs.price(start, nearest, team)),
                      costs.price(with_shares(guess), guessed, team));
  while (true) {
    Duals duals = start;
    solve_on_edges(problem, shares, edges, duals);
    if (!std::isfinite(weighted_sum(shares.target, duals.g)))
      return revive(problem, costs, start, exact.duals.g);
    const Edges wanted = costs.price(duals, open, team);
    const double outside = mass_outside(problem, wanted, edges, duals) / problem.total;
    if (outside <= kOutside * problem.options.tolerance)
      return revive(problem, costs, duals, exact.duals.g);
    edges = unite(unite(edges, wanted), costs.price(duals, nearest, team));
  }
}

}  // namespace maskopt::transporting
