#include "balance/problem.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "maskopt/linalg/top.hpp"

namespace maskopt::balancing {

linalg::Blocks cut_rows(const linalg::Source& source) {
  constexpr int kFewBlocks = 4;
  constexpr Offset kScoresPerSum = 32;
  const Offset work = source.pairs() + kWorkPerRow * source.rows();
  linalg::Blocks blocks = linalg::Blocks::split(source.rows(), work, 4 * Offset{source.cols()});
  if (work >= kFewBlocks * kScoresPerSum * source.cols()) {
    const int affordable = linalg::Blocks::split(source.rows(), work, 0).count;
    blocks.count = std::max(blocks.count, std::min(affordable, kFewBlocks));
  }
  return blocks;
}

Survey survey_rows(const linalg::Source& source, const linalg::Team& team) {
  Survey survey{std::vector<Index>(source.rows()), std::vector<double>(source.rows())};
  const auto blocks = linalg::Blocks::split(source.rows(), source.pairs(), 0);
  team.run(blocks.count, [&](int b) {
    source.visit_range(blocks.begin(b), blocks.end(b), [&](Index i, const linalg::Row& row) {
      const linalg::RowSummary summary = linalg::summarise(row);
      survey.allowed[i] = summary.valid ? summary.allowed : -1;
      survey.largest[i] = summary.largest + row.error;
    });
  });
  const auto invalid = std::ranges::find(survey.allowed, -1);
  if (invalid != survey.allowed.end()) {
    const auto i = static_cast<Index>(invalid - survey.allowed.begin());
    source.visit_range(i, i + 1, linalg::refuse_row);
  }
  return survey;
}

Survey survey_if_cheap(const linalg::Source& source, const Scores& given, const Pattern& forced,
                       const linalg::Team& team) {
  if (!source.computed() || !std::holds_alternative<std::monostate>(given.allowed())) {
    return survey_rows(source, team);
  }
  // Queries and keys allow every pair, and were checked when their source was made.
  Survey survey{std::vector<Index>(source.rows(), source.cols())};
  for (Index i = 0; i < forced.rows; ++i) {
    survey.allowed[i] -= static_cast<Index>(forced.row(i).size());
  }
  return survey;
}

Problem::Problem(std::shared_ptr<const linalg::Source> scores, Survey survey,
                 Degrees<std::int64_t> wanted, const linalg::Team& threads, Log& record)
    : Survey(std::move(survey)),
      source(std::move(scores)),
      team(threads),
      log(record),
      degrees(std::move(wanted)),
      total_width(sum(degrees.width)),
      queries(rows()) {
  // A bound that no mask can reach acts the same at any size.
  for (Index j = 0; j < keys(); ++j) {
    degrees.max_load[j] =
        std::min(degrees.max_load[j], std::max<Offset>(degrees.min_load[j], rows()) + 1);
  }
}

BalanceResult infeasible(Infeasibility proof) {
  return {.status = Status::infeasible, .infeasibility = std::move(proof)};
}

Pattern blank_mask(const Problem& problem) {
  Pattern mask{problem.rows(), problem.keys(), std::vector<Offset>(problem.rows() + 1),
               std::vector<Index>(problem.total_width)};
  const auto& width = problem.degrees.width;
  std::partial_sum(width.begin(), width.end(), mask.row_start.begin() + 1);
  return mask;
}

void note_loads(std::span<const Index> loads, std::int64_t exempt, BalanceResult& result) {
  loads = loads.subspan(std::min(exempt, std::ssize(loads)));
  result.min_load = loads.empty() ? 0 : std::ranges::min(loads);
  result.max_load = loads.empty() ? 0 : std::ranges::max(loads);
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

double exact_sum(const linalg::Source& source, Index i, const linalg::Row& row,
                 std::span<const Index> positions) {
  Eigen::Array<double, 256, 1> scores;
  double total = 0;
  while (!positions.empty()) {
    const Eigen::Index count = std::min(scores.size(), std::ssize(positions));
    source.exact(i, row, positions.first(count), scores.data());
    total += scores.head(count).sum();
    positions = positions.subspan(count);
  }
  return total;
}

void throw_overflow() {
  throw std::invalid_argument(
      "the degrees call for scores so large that their sums overflow float64; scale them down, or "
      "forbid the pairs with -inf");
}

std::vector<std::string> Iteration::columns() {
  return {"band_width", "edges", "imbalance", "cg_steps", "price_change", "gap", "bound"};
}

void Iteration::write(Log& log, const char* stage, double fraction) const {
  log.record(stage, fraction, {band_width, edges, imbalance, cg_steps, price_change, gap, bound});
}

}  // namespace maskopt::balancing
