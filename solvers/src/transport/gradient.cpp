// On its edges a regularised plan is x = φ(f + g − cost), so dx = W (df + dg − dcost) with W = φ′.
// With u and v from [[U, W], [Wᵀ, V]] [u; v] = the row and column sums of W ∘ upstream, a loss has
// the gradients u and v for the masses, and W (u + v − upstream) for the costs.
#include <stdexcept>

#include "maskopt/linalg/schur.hpp"
#include "transport/regularised.hpp"

namespace maskopt {
namespace {

using Eigen::VectorXd;

// The weights are float32, so a finer solve would gain nothing.
constexpr double kTolerance = 1e-9;
// Settles the free constant of each component, and is far below what float32 weights can tell.
constexpr double kGaugeRidge = 1e-11;
// Conjugate gradients end within one step a column in exact arithmetic, and rounding adds a few.
constexpr int kStepsPerColumn = 10;

}  // namespace

TransportGradient transport_gradient(const PatternView& plan, std::span<const double> mass,
                                     Index items, std::span<const double> upstream,
                                     const TransportOptions& options) {
  transporting::check_options(options);
  const double weight = options.regulariser();
  if (weight == 0) throw std::invalid_argument("only a regularised plan has a gradient");
  check_pattern(plan, "the plan");
  if (items < 1 || plan.rows % items != 0) {
    throw std::invalid_argument("the plan's rows do not divide into that many items");
  }
  if (mass.size() != plan.columns.size() || upstream.size() != mass.size()) {
    throw std::invalid_argument("the masses and the upstream gradient need one entry an edge");
  }
  const Index rows = plan.rows / items;
  TransportGradient gradient{std::vector<double>(mass.size()), std::vector<double>(plan.rows),
                             std::vector<double>(Offset{items} * plan.cols)};
  const auto differentiate = [&](Index item, const linalg::Team& team) {
    const auto starts = plan.row_start.subspan(Offset{item} * rows, rows + 1);
    const Offset first = starts.front();
    const Offset count = starts.back() - first;
    if (count == 0) return;
    std::vector<Offset> row_start(starts.begin(), starts.end());
    for (Offset& start : row_start) start -= first;
    const PatternView pattern{rows, plan.cols, row_start, plan.columns.subspan(first, count)};
    const double total = Eigen::Map<const VectorXd>(mass.data() + first, count).sum();
    const double unit = (options.entropy > 0 ? total : 1) / weight;
    std::vector<float> weights(count);
    const VectorXd zeros = VectorXd::Zero(plan.cols);
    linalg::SchurSystem system{pattern, weights, zeros, VectorXd::Zero(rows), zeros};
    VectorXd target = zeros;
    for (Index i = 0; i < rows; ++i) {
      for (Offset e = row_start[i]; e < row_start[i + 1]; ++e) {
        const Index j = pattern.columns[e];
        weights[e] = options.entropy > 0 ? static_cast<float>(mass[first + e] / total) : 1;
        system.row_side[i] += weights[e] * upstream[first + e];
        system.column_side[j] += weights[e] * upstream[first + e];
        system.column_extra[j] += kGaugeRidge * weights[e];
        target[j] += mass[first + e] / total;
      }
    }
    const int steps = kStepsPerColumn * std::min(plan.cols, 1 << 24);
    const linalg::SchurSolution dual = solve(system, zeros, {kTolerance, steps, true}, team);
    const double mean = dual.columns.dot(target);
    for (Index i = 0; i < rows; ++i) {
      gradient.source[Offset{item} * rows + i] = dual.rows[i] + mean;
      for (Offset e = row_start[i]; e < row_start[i + 1]; ++e) {
        const double rise = dual.rows[i] + dual.columns[pattern.columns[e]];
        gradient.cost[first + e] = unit * weights[e] * (rise - upstream[first + e]);
      }
    }
    Eigen::Map<VectorXd>(&gradient.target[Offset{item} * plan.cols], plan.cols) =
        dual.columns.array() - mean;
  };
  const TransportOptions limits{.threads = options.threads};
  Monitor(limits, items).for_each_item(std::ssize(mass) / items, differentiate);
  return gradient;
}

}  // namespace maskopt
