#include "balance/merged.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string_view>
#include <unordered_map>

#include "balance/estimate.hpp"
#include "maskopt/graph/flow.hpp"
#include "maskopt/linalg/random.hpp"

namespace maskopt::balancing {
namespace {

// Smaller problems lose little to ties.
constexpr Offset kLeastPairsToMerge = 1 << 16;
// The simplex spends as long on an arc as the usual method does on this many pairs.
constexpr Offset kPairsPerArc = 16;
// It cannot be interrupted, and takes about a tenth of a second on this many.
constexpr Offset kMostArcs = 1 << 18;
constexpr Index kMostRowKinds = 2048;
// Rows are read this many at a time, so that the search ends soon where few are equal.
constexpr Index kRowsPerLook = 96;
// Rows of Q·Kᵀ that agree at this many keys are taken for equal.
constexpr Index kProbes = 64;
// Prices rarely pass the range of the scores. A wider limit would cost the simplex precision.
constexpr int kLimitBinades = 4;
// Its rounding parts ties by less than this share of that range.
constexpr double kRoundingShare = 0x1p-41;

template <class... Numbers>
std::uint64_t fingerprint(std::uint64_t print, Numbers... numbers) {
  ((print = linalg::scramble(print ^ std::bit_cast<std::uint64_t>(numbers))), ...);
  return print;
}

/// Rows or keys, gathered by their fingerprints in order of appearance.
struct Kinds {
  void add(Index member, std::uint64_t print) {
    const auto [entry, fresh] = numbers.try_emplace(print, size());
    if (fresh) members.emplace_back();
    members[entry->second].push_back(member);
  }
  [[nodiscard]] Index size() const { return static_cast<Index>(members.size()); }
  [[nodiscard]] std::vector<Index> firsts() const {
    std::vector<Index> all(members.size());
    std::ranges::transform(members, all.begin(), [](const auto& kind) { return kind[0]; });
    return all;
  }

  std::unordered_map<std::uint64_t, Index> numbers;
  std::vector<std::vector<Index>> members;
};

/// Most inputs fail this test, which reads no score.
bool few_maxima(std::vector<double> largest, Index most) {
  largest.resize(std::min<std::size_t>(largest.size(), most + most / 8 + 1));
  std::ranges::sort(largest);
  return std::unique(largest.begin(), largest.end()) - largest.begin() <= most;
}

std::optional<Kinds> kinds_of_rows(const Problem& problem) {
  const Index most = std::min(problem.rows() - problem.rows() / 4, kMostRowKinds);
  if (!few_maxima(problem.largest, most)) return std::nullopt;
  std::unique_ptr<linalg::Source> probed;
  if (problem.source->computed()) {
    const linalg::Blocks spread{problem.keys(), std::min(kProbes, problem.keys())};
    std::vector<Index> probes = indices(0, spread.count);
    for (Index& probe : probes) probe = spread.begin(probe);
    probed = problem.source->narrowed(probes);
  }
  const linalg::Source& source = probed ? *probed : *problem.source;
  Kinds kinds;
  for (Index first = 0; first < problem.rows(); first += kRowsPerLook) {
    const Index end = std::min(problem.rows(), first + kRowsPerLook);
    source.visit_range(first, end, [&](Index i, const linalg::Row& row) {
      const auto bytes = [&](const auto* values) {
        return std::string_view(reinterpret_cast<const char*>(values),
                                row.length * sizeof(*values));
      };
      kinds.add(i, fingerprint(std::hash<std::string_view>()(std::visit(bytes, row.values)),
                               problem.degrees.width[i]));
    });
    if (kinds.size() > most) return std::nullopt;
    problem.team.poll();
  }
  return kinds;
}

Kinds kinds_of_keys(const Problem& problem, const Kinds& rows) {
  std::vector<std::uint64_t> prints(problem.keys());
  problem.source->visit(rows.firsts(), [&](Index /*i*/, const linalg::Row& row) {
    problem.team.poll();
    for (Index j = 0; j < row.length; ++j) prints[j] = fingerprint(prints[j], row.value(j));
  });
  Kinds kinds;
  for (Index j = 0; j < problem.keys(); ++j) {
    kinds.add(j, fingerprint(prints[j], problem.degrees.min_load[j], problem.degrees.max_load[j]));
  }
  return kinds;
}

/// The kinds of keys are its first nodes. Arcs are in order of their rows' kinds.
graph::Network merged_network(const Problem& problem, const Kinds& rows, const Kinds& keys) {
  graph::Network network;
  for (const auto& kind : keys.members) {
    const std::int64_t least = std::ssize(kind) * problem.degrees.min_load[kind[0]];
    const std::int64_t most = std::ssize(kind) * problem.degrees.max_load[kind[0]];
    network.nodes.push_back({.excess = -least, .to_ground = most - least});
  }
  const std::vector<Index> columns = keys.firsts();
  std::vector<double> scores(keys.size());
  problem.source->visit(rows.firsts(), [&](Index i, const linalg::Row& row) {
    const auto node = static_cast<Index>(network.nodes.size());
    const Offset copies = std::ssize(rows.members[node - keys.size()]);
    network.nodes.push_back({.excess = copies * problem.degrees.width[i]});
    problem.source->exact(i, row, columns, scores.data());
    for (Index k = 0; k < keys.size(); ++k) {
      if (row.value(columns[k]) == -kInfinity) scores[k] = -kInfinity;
    }
    const double best = std::ranges::max(scores);
    for (Index k = 0; k < keys.size(); ++k) {
      if (scores[k] == -kInfinity) continue;
      network.arcs.push_back({node, k, best - scores[k]});
      network.capacities.push_back(copies * std::ssize(keys.members[k]));
    }
  });
  return network;
}

/// Shares each arc's units among its rows, and each row's among its keys, in turn. The turns carry
/// on from arc to arc, so all of a kind end within one of each other.
std::optional<Pattern> deal(const Problem& problem, const Kinds& rows, const Kinds& keys,
                            const graph::Network& network, std::span<const std::int64_t> units) {
  Pattern mask = blank_mask(problem);
  std::vector<Offset> next = mask.row_start;
  std::vector<Offset> turns(network.nodes.size());
  for (std::size_t arc = 0; arc < units.size(); ++arc) {
    const graph::Network::Arc& ends = network.arcs[arc];
    const auto& givers = rows.members[ends.tail - keys.size()];
    const auto& takers = keys.members[ends.head];
    const auto [each, extra] = std::div(units[arc], std::ssize(givers));
    Offset& key_turn = turns[ends.head];
    for (Offset k = 0; k < std::min(units[arc], std::ssize(givers)); ++k) {
      const Index i = givers[(turns[ends.tail] + k) % std::ssize(givers)];
      const Offset end = next[i] + each + static_cast<Offset>(k < extra);
      if (end > mask.row_start[i + 1]) return std::nullopt;
      for (; next[i] < end; key_turn = key_turn + 1 < std::ssize(takers) ? key_turn + 1 : 0) {
        mask.columns[next[i]++] = takers[key_turn];
      }
    }
    turns[ends.tail] += extra;
  }
  if (std::reduce(units.begin(), units.end()) != problem.total_width) return std::nullopt;
  if (!meets_degrees(problem, mask)) return std::nullopt;
  return mask;
}

}  // namespace

std::optional<Proposal> solve_merged(const Problem& problem) {
  const Offset pairs = Offset{problem.rows()} * problem.keys();
  if (pairs < kLeastPairsToMerge || problem.source->pairs() != pairs || problem.nested)
    return std::nullopt;
  const std::optional<Kinds> rows = kinds_of_rows(problem);
  if (!rows) return std::nullopt;
  const Kinds keys = kinds_of_keys(problem, *rows);
  if (Offset{rows->size()} * keys.size() > std::min(pairs / kPairsPerArc, kMostArcs)) {
    return std::nullopt;
  }

  const graph::Network network = merged_network(problem, *rows, keys);
  double range = 0;
  for (const auto& arc : network.arcs) range = std::max(range, arc.cost);
  const double scale = range > 0 ? range : 1;
  if (scale > kLargestPrice || scale < 1 / kLargestPrice) return std::nullopt;
  const graph::Flow flow =
      graph::network_simplex(network, std::ldexp(1, std::ilogb(scale) + kLimitBinades));
  std::optional<Pattern> mask = deal(problem, *rows, keys, network, flow.units);
  if (!mask) return std::nullopt;

  std::vector<double> prices(problem.keys());
  for (Index k = 0; k < keys.size(); ++k) {
    for (const Index j : keys.members[k]) prices[j] = flow.potential[k];
  }
  Iteration{.edges = static_cast<double>(network.arcs.size())}.write(problem.log, "merged", 0.5);
  Proposal proposal{std::move(*mask), {}, std::move(prices), kRoundingShare * range};
  if (!find_scores(problem, proposal)) return std::nullopt;
  return proposal;
}

}  // namespace maskopt::balancing
