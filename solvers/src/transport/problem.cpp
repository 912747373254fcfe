#include "transport/problem.hpp"

#include <cmath>
#include <sstream>
#include <stdexcept>

namespace maskopt::transporting {
namespace {

constexpr int kUnitBits = 59;
// Sums of the same float64 masses in another order agree to this many bits.
constexpr int kAgreedBits = 46;
// Squared distances between such coordinates, and sums of those, stay finite.
constexpr double kLargestCoordinate = 1e140;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  std::ostringstream text;
  text.precision(15);
  (text << ... << parts);
  throw std::invalid_argument(text.str());
}

/// An item's part of a list that serves every item, or that holds each item's in turn.
VectorXd part_of(std::span<const double> list, const char* name, Index size, Index item,
                 Index items) {
  if (std::ssize(list) != size && std::ssize(list) != Offset{size} * items) {
    refuse(name, " has ", list.size(), " entries, but needs ", size,
           items > 1 ? ", once or for every item" : "");
  }
  const Offset first = std::ssize(list) == size ? 0 : Offset{item} * size;
  return Eigen::Map<const VectorXd>(list.data() + first, size);
}

VectorXd read_masses(std::span<const double> list, const char* name, Index size, Index item,
                     Index items) {
  if (list.empty()) return VectorXd::Constant(size, 1.0 / std::max(size, 1));
  VectorXd masses = part_of(list, name, size, item, items);
  for (Index k = 0; k < size; ++k) {
    if (masses[k] >= 0 && masses[k] < kInfinity) continue;
    refuse(name, " mass ", k, " is ", masses[k], ", but must be finite and at least 0");
  }
  return masses;
}

double total_of(const VectorXd& masses) {
  return static_cast<double>(masses.cast<long double>().sum());
}

void check_points(const MatrixView& points, const char* name) {
  for (Offset i = 0; i < points.rows; ++i) {
    for (Offset k = 0; k < points.cols; ++k) {
      const double x = std::visit(
          [&](const auto* data) { return double{data[i * points.stride + k]}; }, points.data);
      if (std::abs(x) <= kLargestCoordinate) continue;
      refuse("the ", name, " points hold ", x, " at row ", i, ", column ", k);
    }
  }
}

}  // namespace

std::vector<std::string> Iteration::columns() {
  return {"level", "active_edges", "added",  "pruned",    "primal_residual", "dual_residual", "gap",
          "step",  "cg_steps",     "forest", "sigma_max", "pivots",          "bids"};
}

void Problem::record(const char* stage, double fraction, const Iteration& it) const {
  log.record(stage, fraction,
             {it.level, it.active_edges, it.added, it.pruned, it.primal_residual, it.dual_residual,
              it.gap, it.step, it.cg_steps, it.forest, it.sigma_max, it.pivots, it.bids});
}

bool Problem::asks_for_steps() const {
  return !options.lift || options.preconditioner != Preconditioner::automatic ||
         options.hierarchy == Hierarchy::consecutive || options.hierarchy == Hierarchy::tree ||
         !options.source_groups.empty();
}

std::pair<Index, Index> shape_of(const Costs& costs) {
  if (const auto* scores = std::get_if<Scores>(&costs)) return {scores->rows(), scores->cols()};
  const auto& points = std::get<Points>(costs);
  if (points.sources.cols != points.targets.cols || points.sources.cols < 1) {
    refuse("the source points have ", points.sources.cols, " coordinates and the target points ",
           points.targets.cols, ", but they need the same number, at least 1");
  }
  // Points have the shape of factors, and these check the sides and the allowed pairs.
  const Scores checked = Scores(Scores::Storage(Scores::Factors{points.sources, points.targets}))
                             .restricted_to(points.allowed);
  return {checked.rows(), checked.cols()};
}

void check_options(const TransportOptions& options) {
  for (const double weight : {options.entropy, options.quadratic}) {
    if (weight == 0 || (weight > 0 && std::isnormal(weight))) continue;
    refuse("entropy and quadratic must be finite and at least 0, not ", weight);
  }
  if (options.entropy > 0 && options.quadratic > 0) refuse("give entropy or quadratic, not both");
  if (!(options.density > 0 && options.density <= 1)) {
    refuse("density is ", options.density, ", but must be above 0 and at most 1");
  }
  if (!(options.tolerance > 0)) refuse("tolerance is ", options.tolerance, ", but must be above 0");
  if (options.source_groups.empty() != options.target_groups.empty()) {
    refuse("groups are needed for both the rows and the columns");
  }
}

Problem::Problem(const Costs& costs, const TransportOptions& options, Index item, Index items,
                 const Team& team, Log& log)
    : costs(costs), options(options), team(team), log(log) {
  std::tie(rows, cols) = shape_of(costs);
  if (const auto* points = std::get_if<Points>(&costs)) {
    check_points(points->sources, "source");
    check_points(points->targets, "target");
  }
  if (!options.source_groups.empty() &&
      (std::ssize(options.source_groups) != rows || std::ssize(options.target_groups) != cols)) {
    refuse("the groups label ", options.source_groups.size(), " rows and ",
           options.target_groups.size(), " columns, but the costs are ", rows, " x ", cols);
  }
  masses = {read_masses(options.source, "source", rows, item, items),
            read_masses(options.target, "target", cols, item, items)};
  // With no rows or no columns, uniform masses have nothing to move.
  if (rows == 0 && options.target.empty()) masses.target.setZero();
  if (cols == 0 && options.source.empty()) masses.source.setZero();
  total = total_of(masses.source);
  const double other = total_of(masses.target);
  const bool equal = std::abs(total - other) <= options.mass_rounding * std::max(total, other);
  const bool scalable = total > 0 && other > 0;
  if (!std::isfinite(total + other) || !(equal || (options.normalize && scalable))) {
    refuse("the source masses total ", total, " and the target masses ", other,
           scalable ? "; make them equal, or normalize" : "");
  }
  if (options.normalize && scalable) masses.source /= std::exchange(total, 1);
  if (other != total) masses.target = masses.target / other * total;

  if (options.warm_start.empty()) return;
  warm_start = part_of(options.warm_start, "the warm start", cols, item, items);
  for (Index j = 0; j < cols; ++j) {
    if (!(warm_start[j] < kInfinity)) refuse("entry ", j, " of the warm start is ", warm_start[j]);
    if (warm_start[j] == -kInfinity) warm_start[j] = 0;
  }
  warm_start += zero_potentials(masses.target);
}

Units::Units(const Masses& masses) {
  const int power = kUnitBits - std::ilogb(masses.source.sum());
  per_mass = {std::ldexp(1.0, power / 2), std::ldexp(1.0, power - power / 2)};
  source.reserve(masses.source.size());
  target.reserve(masses.target.size());
  for (const double mass : masses.source) total += source.emplace_back(count(mass));
  for (const double mass : masses.target) target.push_back(count(mass));
  dust = (total >> kAgreedBits) + std::ssize(source) + std::ssize(target);
}

}  // namespace maskopt::transporting
