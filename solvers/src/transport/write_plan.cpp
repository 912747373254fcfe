#include <algorithm>
#include <numeric>

#include "transport/huge_pages.hpp"
#include "transport/regularised.hpp"

namespace maskopt::transporting {
namespace {

// Pairs lighter than this share of their row and of every column change no float64 sum.
constexpr double kNegligible = 1e-24;
// Room is made for about this many pairs at a time, so that a thin plan never takes m × n memory.
constexpr Offset kPairsPerWave = Offset{1} << 22;

struct Written {
  Offset count = 0;
  double value = 0;  ///< Σ mass × the source's value.
};

template <class Value>
Written write_row(const Value* values, const linalg::Row& row, const double* shares, double factor,
                  double floor, Index* columns, double* mass) {
  const Eigen::Map<const VectorXd> all(shares, row.length);
  if (row.columns == nullptr && all.minCoeff() > floor) {
    std::iota(columns, columns + row.length, 0);
    Eigen::Map<VectorXd>(mass, row.length) = factor * all;
    const Eigen::Map<const Eigen::VectorX<Value>> costs(values, row.length);
    return {row.length, factor * all.dot(costs.template cast<double>())};
  }
  Index count = 0;
  for (Index k = 0; k < row.length; ++k) {
    columns[count] = k;
    count += shares[k] > floor ? 1 : 0;
  }
  double sum = 0;
  for (Index e = 0; e < count; ++e) {
    const Index k = columns[e];
    columns[e] = row.column(k);
    mass[e] = factor * shares[k];
    sum += mass[e] * values[k];
  }
  return {count, sum};
}

/// Each block writes where it would if no pair were left out, and the gaps are then closed.
void write_edges(const Problem& problem, const RowCosts& costs, const VectorXd& g,
                 TransportResult& result) {
  const Masses& masses = problem.masses;
  const SemiDual dual(costs, masses, problem.options.quadratic > 0, problem.team);
  const linalg::Blocks blocks = costs.blocks();
  const double lightest = (masses.target.array() > 0).select(masses.target, kInfinity).minCoeff();
  std::vector<Index>& columns = result.plan.columns;
  std::vector<double>& mass = result.mass;
  const auto wave = static_cast<int>(std::clamp<Offset>(
      kPairsPerWave * blocks.count / costs.source->pairs(), problem.team.threads(), 1 << 20));
  for (int first = 0; first < blocks.count; first += wave) {
    std::vector<Written> parts(std::min(wave, blocks.count - first));
    Offset size = std::ssize(mass);
    const auto place = [&, shift = size - costs.row_start[blocks.begin(first)]](int part) {
      return shift + costs.row_start[blocks.begin(first + part)];
    };
    const auto count = static_cast<int>(parts.size());
    problem.team.run(2, [&](int list) {
      list == 0 ? resize_huge(mass, place(count)) : resize_huge(columns, place(count));
    });
    problem.team.run(count, [&](int part) {
      Written sum;
      const auto write = [&](Index i, const linalg::Row& row, const double* shares, double factor) {
        const double floor = kNegligible * std::min(masses.source[i], lightest) / factor;
        const Offset at = place(part) + sum.count;
        const Written one = std::visit(
            [&](const auto* values) {
              return write_row(values, row, shares, factor, floor, &columns[at], &mass[at]);
            },
            row.values);
        result.plan.row_start[i + 1] = one.count;
        sum = {sum.count + one.count, sum.value + one.value};
      };
      dual.visit(g, regulariser_weight(problem.options), blocks.begin(first + part),
                 blocks.end(first + part), write);
      parts[part] = sum;
    });
    for (int part = 0; part < count; size += parts[part++].count) {
      result.transport_cost += costs.sign * parts[part].value;
      if (size == place(part)) continue;
      const auto close = [&](auto& list) {
        const auto from = list.begin() + place(part);
        std::copy(from, from + parts[part].count, list.begin() + size);
      };
      close(columns);
      close(mass);
    }
    columns.resize(size);
    mass.resize(size);
  }
  if (mass.size() < mass.capacity() / 2) {
    columns.shrink_to_fit();
    mass.shrink_to_fit();
  }
}

}  // namespace

TransportResult write_plan(const Problem& problem, const RowCosts& costs,
                           const Regularised& solution) {
  const auto& [g, at] = solution;
  const Masses& masses = problem.masses;
  TransportResult result;
  result.plan = {problem.rows, problem.cols, std::vector<Offset>(problem.rows + 1), {}};
  result.transport_cost = 0;
  write_edges(problem, costs, g, result);
  auto& starts = result.plan.row_start;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  result.f.assign(at.f.begin(), at.f.end());
  result.g.assign(g.begin(), g.end());
  result.bound = at.value;
  result.objective = at.value + weighted_sum(at.column_sums, g) - weighted_sum(masses.target, g);
  result.marginal_residual = at.residual;
  result.status = at.residual <= kOptimal ? Status::optimal : Status::feasible;
  return result;
}

}  // namespace maskopt::transporting
