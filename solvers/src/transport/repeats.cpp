#include "transport/repeats.hpp"

#include <algorithm>
#include <bit>

#include "maskopt/linalg/random.hpp"

namespace maskopt::transporting {
namespace {

// So many costs tell rows apart, or columns, but for a check of all the others.
constexpr Index kProbes = 16;
constexpr Offset kLeastSaving = 4;

/// Groups by `cost(member, other)` at a few of the `others`.
template <class Cost>
Groups by_fingerprint(Index members, Index others, const Cost& cost) {
  std::vector<std::int64_t> prints(members);
  const Index probes = std::min(kProbes, others);
  for (Index member = 0; member < members; ++member) {
    std::uint64_t print = 0;
    for (Offset probe = 0; probe < probes; ++probe) {
      const auto other = static_cast<Index>(probe * others / probes);
      print = linalg::scramble(print ^ std::bit_cast<std::uint64_t>(cost(member, other)));
    }
    prints[member] = std::bit_cast<std::int64_t>(print);
  }
  return Groups(prints);
}

bool equal(const linalg::Row& one, const linalg::Row& other) {
  return std::visit(
      [&]<class Real>(const Real* values) {
        const auto* bytes = reinterpret_cast<const char*>(values);
        return std::equal(bytes, bytes + one.length * sizeof(Real),
                          reinterpret_cast<const char*>(std::get<const Real*>(other.values)));
      },
      one.values);
}

/// One side's copies, each group's being filled in turn.
class Queue {
 public:
  Queue(const Groups& groups, const VectorXd& mass)
      : members_(groups.members), mass_(mass), left_(mass), next_(members_.row_start) {}

  /// The first copy that has mass left, or else the last.
  Index front(Index group) {
    const auto member = [&] { return members_.columns[next_[group]]; };
    while (next_[group] + 1 < members_.row_start[group + 1] && left(member()) == 0) ++next_[group];
    return member();
  }
  [[nodiscard]] double left(Index member) const {
    return left_[member] > kLeftOver * mass_[member] ? left_[member] : 0;
  }
  void take(Index member, double mass) { left_[member] -= mass; }

 private:
  const Pattern& members_;
  const VectorXd& mass_;
  VectorXd left_;
  std::vector<Offset> next_;
};

}  // namespace

std::optional<Repeats> find_repeats(const HeldRows& rows, const Team& team) {
  Grouping copies(
      by_fingerprint(rows.rows(), rows.cols(), [&](Index i, Index j) { return rows.cost(i, j); }),
      by_fingerprint(rows.cols(), rows.rows(), [&](Index j, Index i) { return rows.cost(i, j); }));
  const Index height = copies.rows.members.rows;
  const Index width = copies.cols.members.rows;
  if (kLeastSaving * height * width > Offset{rows.rows()} * rows.cols()) return std::nullopt;
  Table costs(height, width);
  for (Index group = 0; group < height; ++group) {
    team.poll();
    const auto members = copies.rows.members.row(group);
    for (const Index i : members.subspan(1)) {
      if (!equal(rows[members[0]], rows[i])) return std::nullopt;
    }
    for (Index j = 0; j < rows.cols(); ++j)
      costs(group, copies.cols.of[j]) = rows.cost(members[0], j);
    for (Index j = 0; j < rows.cols(); ++j) {
      if (costs(group, copies.cols.of[j]) != rows.cost(members[0], j)) return std::nullopt;
    }
  }
  return Repeats{std::move(copies), std::move(costs)};
}

Iterate spread(const Edges& plan, const VectorXd& g, const Grouping& copies, const HeldRows& rows,
               const Team& team) {
  Queue sources(copies.rows, rows.masses.source);
  Queue targets(copies.cols, rows.masses.target);
  std::vector<Lot> lots;
  plan.for_each([&](Index row, Index column, Offset e) {
    for (double left = plan.mass[e]; left > kLeftOver * plan.mass[e];) {
      const Index i = sources.front(row);
      const Index j = targets.front(column);
      const double mass = std::min({left, sources.left(i), targets.left(j)});
      if (mass == 0) break;
      lots.push_back({i, j, mass});
      sources.take(i, mass);
      targets.take(j, mass);
      left -= mass;
    }
  });
  return rows.to_iterate(lots, g(copies.cols.of) + zero_potentials(rows.masses.target), team);
}

}  // namespace maskopt::transporting
