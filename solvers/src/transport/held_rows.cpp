#include "transport/held_rows.hpp"

#include <numeric>

#include "maskopt/linalg/least.hpp"
#include "maskopt/linalg/transpose.hpp"
#include "transport/huge_pages.hpp"

namespace maskopt::transporting {
namespace {

using linalg::Row;

// Columns must outnumber rows by this much to repay a transposed copy.
constexpr Offset kWide = 3;
// A listed pair takes as long to read as this many in a dense row.
constexpr Offset kDensePerListed = 12;
// The pivots begin this gently on what rounding has left unplaced, as a share of the costs' scale.
constexpr double kFineBlur = 1e-3;

bool is_wide(const linalg::Source& source) { return source.cols() >= kWide * source.rows(); }

}  // namespace

bool HeldRows::borrows(const RowCosts& costs) { return costs.stored && !is_wide(*costs.source); }

HeldRows::HeldRows(const RowCosts& costs, const Masses& given, Layout layout, const Team& team)
    : sign(costs.sign),
      masses(given),
      costs_(costs),
      transposed_(layout != Layout::as_given && is_wide(*costs.source)) {
  if (transposed_) masses.source.swap(masses.target);
  rows_.resize(masses.source.size());
  const linalg::Source& source = *costs.source;
  const bool thin =
      layout == Layout::compressed && kDensePerListed * costs.allowed < source.pairs();
  if (!thin && costs.stored && !transposed_) {
    source.visit_range(0, rows(), [&](Index i, const Row& row) { rows_[i] = row; });
  } else if (thin || !costs.dense()) {
    copy_compressed();
  } else {
    bool narrow = false;
    source.visit_range(0, 1,
                       [&](Index /*i*/, const Row& row) { narrow = row.values.index() == 0; });
    narrow ? copy_dense<float>(team) : copy_dense<double>(team);
  }
  if (!costs.dense() || thin) return;
  for (Row& row : rows_) row.columns = nullptr;
}

template <class Real>
void HeldRows::copy_dense(const Team& team) {
  const linalg::Source& source = *costs_.source;
  auto& values = std::get<linalg::Buffer<Real>>(values_);
  resize_huge(values, source.pairs());
  const auto held = [&](Index i) { return values.data() + Offset{i} * cols(); };
  if (transposed_) {
    linalg::copy_transposed(source, values.data(), cols(), team);
  } else {
    const linalg::Blocks blocks = costs_.blocks();
    team.run(blocks.count, [&](int b) {
      source.visit_range(blocks.begin(b), blocks.end(b), [&](Index i, const Row& row) {
        std::copy_n(std::get<const Real*>(row.values), row.length, held(i));
      });
    });
  }
  for (Index i = 0; i < rows(); ++i) rows_[i] = {static_cast<const Real*>(held(i)), {}, cols()};
}

void HeldRows::copy_compressed() {
  const auto for_each_allowed = [&](const auto& visit) {
    costs_.source->visit_range(0, costs_.source->rows(), [&](Index i, const Row& row) {
      std::visit(
          [&](const auto* values) {
            for (Index at = 0; at < row.length; ++at) {
              if (std::isinf(values[at])) continue;
              const Index j = row.column(at);
              visit(transposed_ ? j : i, transposed_ ? i : j, values[at]);
            }
          },
          row.values);
    });
  };
  std::vector<Offset> next(rows() + 1);
  for_each_allowed([&](Index i, Index /*j*/, double /*value*/) { ++next[i + 1]; });
  std::partial_sum(next.begin(), next.end(), next.begin());
  auto& values = std::get<linalg::Buffer<double>>(values_);
  values.resize(next.back());
  columns_.resize(next.back());
  for (Index i = 0; i < rows(); ++i) {
    rows_[i] = {static_cast<const double*>(values.data() + next[i]), columns_.data() + next[i],
                static_cast<Index>(next[i + 1] - next[i])};
  }
  for_each_allowed([&](Index i, Index j, double value) {
    columns_[next[i]] = j;
    values[next[i]++] = value;
  });
}

VectorXd HeldRows::column_minima(const Team& team) const {
  constexpr Index kRowsPerPoll = 256;
  const VectorXd open = zero_potentials(masses.target);
  VectorXd least = VectorXd::Constant(cols(), kInfinity);
  for (Index i = 0; i < rows(); ++i) {
    if (i % kRowsPerPoll == kRowsPerPoll - 1) team.poll();
    if (masses.source[i] == 0) continue;
    const double own = linalg::two_least(rows_[i], sign, open.data()).least;
    if (own < kInfinity) linalg::lower_columns(rows_[i], sign, own, least.data());
  }
  return least.array().isFinite().select(least, 0.0) + open;
}

Iterate HeldRows::to_iterate(std::span<const Lot> lots, VectorXd g, const Team& team) const {
  VectorXd f = VectorXd::Constant(rows(), kInfinity);
  std::vector<std::pair<Index, Edge>> list;
  list.reserve(lots.size());
  for (const auto [i, j, mass] : lots) {
    if (!(mass > 0)) continue;
    const double value = cost(i, rows_[i].position(j));
    f[i] = std::min(f[i], value - g[j]);
    list.emplace_back(transposed_ ? j : i, Edge{transposed_ ? i : j, value, mass});
  }
  for (Index i = 0; i < rows(); ++i) {
    if (f[i] == kInfinity) f[i] = linalg::two_least(rows_[i], sign, g.data()).least;
    if (!std::isfinite(f[i])) f[i] = 0;
  }
  f += zero_potentials(masses.source);
  if (transposed_) f.swap(g);
  Edges edges = sort_edges(costs_.source->rows(), costs_.source->cols(), list);
  if (costs_.rounded) edges = costs_.with_costs(edges, team);
  const double blur = kFineBlur * costs_.scale();
  return {std::move(edges), {std::move(f), std::move(g)}, blur, blur};
}

}  // namespace maskopt::transporting
