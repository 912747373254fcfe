#include "balance/problem.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <string>

#include "maskopt/linalg/scan.hpp"

namespace maskopt::balancing {
namespace {

using std::to_string;

// No row or key can have more pairs, and sums of such counts cannot overflow.
constexpr std::int64_t kLargestCount = std::numeric_limits<Index>::max();

/// An item's part of a list that serves every item or holds each one's in turn.
template <class Number>
std::span<const Number> share(std::span<const Number> all, const std::string& name,
                              const std::string& each, Index size, Index item, Index items) {
  if (std::ssize(all) == size) return all;
  if (std::ssize(all) == Offset{size} * items) return all.subspan(Offset{size} * item, size);
  throw std::invalid_argument(name + " has " + to_string(all.size()) + " numbers, but there are " +
                              to_string(size) + " " + each +
                              (items > 1 ? " in each of " + to_string(items) + " items" : ""));
}

std::vector<std::int64_t> expand(const Counts& counts, const std::string& name,
                                 const std::string& each, Index size, Index item, Index items) {
  const auto& given = counts.values;
  const auto values =
      given.size() == 1 ? given : share<std::int64_t>(given, name, each, size, item, items);
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (values[at] >= 0) continue;
    throw std::invalid_argument(name + " is " + to_string(values[at]) +
                                (given.size() > 1 ? " at index " + to_string(at) : "") +
                                ", but must be at least 0");
  }
  std::vector<std::int64_t> expanded(size);
  for (Index at = 0; at < size; ++at) {
    expanded[at] = std::min(values[values.size() == 1 ? 0 : at], kLargestCount);
  }
  return expanded;
}

std::int64_t sum(const std::vector<std::int64_t>& counts) {
  return std::reduce(counts.begin(), counts.end());
}

Degrees<std::int64_t> read_degrees(const BalanceOptions& options, Index rows, Index keys,
                                   Index item, Index items) {
  if (options.width.values.empty() && rows > 0) throw std::invalid_argument("width is required");
  Degrees<std::int64_t> degrees{expand(options.width, "width", "queries", rows, item, items)};
  const bool has_min = !options.min_load.values.empty();
  const bool has_max = !options.max_load.values.empty();
  if (!has_min && !has_max && keys > 0) {
    const std::int64_t total = sum(degrees.width);
    degrees.min_load.assign(keys, total / keys);
    degrees.max_load.assign(keys, (total + keys - 1) / keys);
    return degrees;
  }
  degrees.min_load = expand(has_min ? options.min_load : 0, "min_load", "keys", keys, item, items);
  degrees.max_load =
      expand(has_max ? options.max_load : kLargestCount, "max_load", "keys", keys, item, items);
  for (Index j = 0; j < keys; ++j) {
    if (degrees.min_load[j] > degrees.max_load[j]) {
      throw std::invalid_argument("min_load " + to_string(degrees.min_load[j]) +
                                  " is above max_load " + to_string(degrees.max_load[j]) +
                                  " at key " + to_string(j));
    }
    // A bound that no mask can reach acts the same at any size.
    degrees.max_load[j] =
        std::min(degrees.max_load[j], std::max<Offset>(degrees.min_load[j], rows) + 1);
  }
  return degrees;
}

[[noreturn]] void reject_row(const linalg::Source& source, Index i) {
  std::string where;
  source.visit_range(i, i + 1, [&](Index /*i*/, const linalg::Row& row) {
    Index at = 0;
    while (row.value(at) < kInfinity) ++at;
    where = std::string(std::isnan(row.value(at)) ? "NaN" : "+inf") + " at row " + to_string(i) +
            ", column " + to_string(row.column(at));
  });
  throw std::invalid_argument("the scores hold " + where + "; use -inf to forbid a pair");
}

}  // namespace

Problem::Problem(const Scores& given, const BalanceOptions& options, Index item, Index items,
                 const linalg::Team& threads, Log& record)
    : scores(given),
      team(threads),
      log(record),
      degrees(read_degrees(options, rows(), keys(), item, items)),
      total_width(sum(degrees.width)),
      source(linalg::make_source(scores, team)),
      allowed(rows(), keys()) {
  if (!options.warm_start.empty()) {
    warm_start = share(options.warm_start, "warm_start", "keys", keys(), item, items);
    if (!std::ranges::all_of(warm_start, [](double price) { return std::isfinite(price); })) {
      throw std::invalid_argument("warm_start holds a price that is not finite");
    }
  }
  if (source->computed() && std::holds_alternative<std::monostate>(scores.allowed())) return;

  largest.resize(rows());
  const auto blocks = linalg::Blocks::split(rows(), source->pairs(), 0);
  team.run(blocks.count, [&](int b) {
    source->visit_range(blocks.begin(b), blocks.end(b), [&](Index i, const linalg::Row& row) {
      const linalg::RowSummary summary = linalg::summarise(row);
      allowed[i] = summary.valid ? summary.allowed : -1;
      largest[i] = summary.largest;
    });
  });
  const auto invalid = std::ranges::find(allowed, -1);
  if (invalid != allowed.end()) reject_row(*source, static_cast<Index>(invalid - allowed.begin()));
}

std::optional<Infeasibility> count_against_degrees(const Problem& problem) {
  using enum Infeasibility::Side;
  const auto& [width, min_load, max_load] = problem.degrees;
  for (Index i = 0; i < problem.rows(); ++i) {
    if (width[i] > problem.allowed[i]) return {{0, rows, {i}, {}, width[i], problem.allowed[i]}};
  }
  const std::int64_t total = problem.total_width;
  if (total > sum(max_load) && std::ranges::max(max_load) <= problem.rows()) {
    return {
        {0, rows, indices(0, problem.rows()), indices(0, problem.keys()), total, sum(max_load)}};
  }
  if (total < sum(min_load)) {
    return {
        {0, keys, indices(0, problem.rows()), indices(0, problem.keys()), sum(min_load), total}};
  }
  return std::nullopt;
}

void throw_overflow() {
  throw std::invalid_argument(
      "the degrees call for scores so large that their sums overflow float64; scale them down, or "
      "forbid the pairs with -inf");
}

std::vector<std::string> Iteration::columns() {
  return {"band_width", "edges", "imbalance", "cg_steps", "price_change", "gap"};
}

void Iteration::write(Log& log, const char* stage, double fraction) const {
  log.record(stage, fraction, {band_width, edges, imbalance, cg_steps, price_change, gap});
}

}  // namespace maskopt::balancing
