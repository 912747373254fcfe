// One item of a batch: its checked masses, its options and its trace.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "maskopt/solvers/transport.hpp"
#include "monitor.hpp"
#include "transport/edges.hpp"

namespace maskopt::transporting {

/// The share of the total mass, and of the chosen costs' spread, that `optimal` allows.
constexpr double kOptimal = 1e-9;

/// A row of the trace.
struct Iteration {
  static constexpr double kEmpty = std::numeric_limits<double>::quiet_NaN();
  static std::vector<std::string> columns();

  double level = 0;  ///< 0 is the finest.
  double active_edges = kEmpty;
  double added = kEmpty;
  double pruned = kEmpty;
  double primal_residual = kEmpty;
  double dual_residual = kEmpty;
  double gap = kEmpty;
  double step = kEmpty;
  double cg_steps = kEmpty;
  double forest = kEmpty;  ///< 1 if it preconditioned those steps, and 0 if the diagonal did.
  double sigma_max = kEmpty;
  double pivots = kEmpty;
  double bids = kEmpty;
};

/// Power iterations for the trace's σ_max. Two suffice, as they start from the Newton step.
constexpr int kPowerSteps = 2;

struct Problem {
  /// Throws std::invalid_argument for bad masses, groups or points.
  Problem(const Costs& costs, const TransportOptions& options, Index item, Index items,
          const Team& team, Log& log);

  void record(const char* stage, double fraction, const Iteration& iteration) const;

  /// Whether the options are there to shape or to watch the Newton steps, which then always run.
  [[nodiscard]] bool asks_for_steps() const;

  const Costs& costs;
  const TransportOptions& options;
  const Team& team;
  Log& log;
  Index rows;
  Index cols;
  /// With equal totals.
  Masses masses;
  double total = 0;
  /// Potentials for the columns, or empty.
  VectorXd warm_start;
  /// The share of the mass, too small to call infeasible, that no plan can move.
  double immovable = 0;
  /// Throws a Shortfall if there is no plan, and otherwise sets `immovable`. Its first call can
  /// take as long as a solve, so an exact one asks only if it has trouble placing the mass.
  std::function<void()> require_feasible = [] {};
};

/// Masses as whole numbers of a power of two, each total being about 2⁶⁰.
struct Units {
  explicit Units(const Masses& masses);

  /// The power is applied in two halves, as it may be beyond float64.
  [[nodiscard]] std::int64_t count(double mass) const {
    return std::llrint(mass * per_mass[0] * per_mass[1]);
  }
  [[nodiscard]] double mass(std::int64_t units) const {
    return static_cast<double>(units) / per_mass[0] / per_mass[1];
  }

  std::array<double, 2> per_mass;
  std::vector<std::int64_t> source;
  std::vector<std::int64_t> target;
  std::int64_t total = 0;
  /// What rounding alone may leave unmoved.
  std::int64_t dust = 0;
};

std::pair<Index, Index> shape_of(const Costs& costs);

/// Throws std::invalid_argument for options that no item could be solved with.
void check_options(const TransportOptions& options);

}  // namespace maskopt::transporting
