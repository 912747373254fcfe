#include "balance/transposed.hpp"

#include <algorithm>
#include <cmath>

#include "balance/estimate.hpp"
#include "balance/solve.hpp"
#include "maskopt/linalg/top.hpp"
#include "maskopt/linalg/transpose.hpp"

namespace maskopt::balancing {
namespace {

// From this many keys for each query, and this many pairs, the copy and the second proof are
// repaid.
constexpr Offset kWide = 3;
constexpr Offset kLeastPairs = 1 << 17;
// A copy of a matrix takes at most 512 MiB.
constexpr Offset kMostCopied = Offset{1} << 26;

/// The scores by key, with the spare query last if there is one.
class Turned {
 public:
  Turned(const Problem& problem, bool spare) {
    const Scores::Storage& storage = problem.unedited->storage();
    if (const auto* matrix = std::get_if<MatrixView>(&storage)) {
      // On the scores' own scale, the spare query needs no unusual price.
      spare_score = static_cast<float>(std::clamp(median(problem.largest), -1e38, 1e38));
      std::visit([&]<class Real>(const Real*) { turn_matrix<Real>(problem, spare); }, matrix->data);
    } else {
      const auto& factors = std::get<Scores::Factors>(storage);
      const MatrixView& queries = factors.queries;
      const auto more = [&](const auto* data) { return with_zeros(queries, data); };
      storage_ = Scores::Factors{factors.keys, spare ? std::visit(more, queries.data) : queries};
    }
  }

  [[nodiscard]] Scores scores() const { return Scores(storage_); }

  double spare_score = 0;

 private:
  template <class Real>
  void turn_matrix(const Problem& problem, bool spare) {
    const Offset cols = problem.rows() + (spare ? 1 : 0);
    auto& values = std::get<linalg::Buffer<Real>>(values_);
    values.assign(cols * problem.keys(), static_cast<Real>(spare_score));
    linalg::copy_transposed(*problem.source, values.data(), cols, problem.team);
    storage_ = MatrixView{values.data(), problem.keys(), cols, cols};
  }

  template <class Real>
  MatrixView with_zeros(const MatrixView& queries, const Real* data) {
    auto& values = std::get<linalg::Buffer<Real>>(values_);
    values.assign((queries.rows + 1) * queries.cols, 0);
    for (Offset i = 0; i < queries.rows; ++i) {
      std::copy_n(data + i * queries.stride, queries.cols, values.data() + i * queries.cols);
    }
    return {values.data(), queries.rows + 1, queries.cols, queries.cols};
  }

  std::tuple<linalg::Buffer<float>, linalg::Buffer<double>> values_;
  Scores::Storage storage_;
};

bool worth_turning(const Problem& problem) {
  // Once turned, an assignment with keys to spare has fixed loads, and so suits transport.
  const auto& [width, min_load, max_load] = problem.degrees;
  if (!problem.source->computed() && problem.keys() >= problem.rows() && min_load != max_load &&
      std::ranges::max(max_load) == 1)
    return true;
  return problem.keys() >= kWide * problem.rows() && problem.source->pairs() >= kLeastPairs;
}

bool can_turn(const Problem& problem) {
  if (problem.unedited == nullptr ||
      problem.source->pairs() != Offset{problem.rows()} * problem.keys())
    return false;
  const Scores& scores = *problem.unedited;
  if (std::holds_alternative<Scores::Factors>(scores.storage())) {
    return std::holds_alternative<std::monostate>(scores.allowed());
  }
  return std::holds_alternative<MatrixView>(scores.storage()) &&
         !std::holds_alternative<PatternView>(scores.allowed()) &&
         problem.source->pairs() <= kMostCopied;
}

/// By how much the bounds of every key differ, if that is 0 or 1 and every key may serve.
std::optional<std::int64_t> common_leeway(const Degrees<std::int64_t>& degrees) {
  const std::int64_t leeway = degrees.max_load[0] - degrees.min_load[0];
  const auto alike = [&](std::int64_t least, std::int64_t most) {
    return most - least == leeway && most > 0;
  };
  if (leeway > 1 || !std::ranges::equal(degrees.min_load, degrees.max_load, alike))
    return std::nullopt;
  return leeway;
}

/// Each query's last kept value at the warm start's prices.
std::vector<double> warm_thresholds(const Problem& problem) {
  std::vector<double> thresholds(problem.rows());
  const linalg::Prices prices(problem.warm_start);
  linalg::TopChooser chooser;
  problem.source->visit_range(0, problem.rows(), [&](Index i, const linalg::Row& row) {
    problem.team.poll();
    const double least = chooser.choose(row, problem.degrees.width[i], &prices).least;
    thresholds[i] = std::isfinite(least) ? least : 0;
  });
  return thresholds;
}

BalanceResult solve_by_key(const Problem& problem, const Turned& turned, bool spare) {
  const Scores scores = turned.scores();
  const std::shared_ptr<const linalg::Source> source = make_source(scores, problem.team);
  std::vector<std::int64_t> loads = problem.degrees.width;
  if (spare) loads.push_back(sum(problem.degrees.max_load) - problem.total_width);
  Survey survey = survey_if_cheap(*source, scores, {}, problem.team);
  Problem by_key(source, std::move(survey), {problem.degrees.max_load, loads, loads}, problem.team,
                 problem.log);
  if (auto proof = count_against_degrees(by_key)) return infeasible(std::move(*proof));
  by_key.unedited = &scores;
  if (!problem.warm_start.empty()) {
    by_key.warm_start = warm_thresholds(problem);
    if (spare) by_key.warm_start.push_back(turned.spare_score);
  }
  return solve(by_key);
}

}  // namespace

std::optional<Proposal> solve_transposed(const Problem& problem) {
  if (!worth_turning(problem) || !can_turn(problem)) return std::nullopt;
  const std::optional<std::int64_t> leeway = common_leeway(problem.degrees);
  if (!leeway || problem.total_width > sum(problem.degrees.max_load)) return std::nullopt;
  const bool spare = *leeway > 0;
  const Turned turned(problem, spare);
  const BalanceResult by_key = solve_by_key(problem, turned, spare);
  if (by_key.status != Status::optimal) return std::nullopt;

  Proposal proposal{blank_mask(problem)};
  Pattern& mask = proposal.mask;
  // A key at its lower bound has a price of at most zero.
  proposal.prices.assign(problem.keys(), kInfinity);
  std::vector<Offset> next = mask.row_start;
  for (Index j = 0; j < problem.keys(); ++j) {
    for (const Index i : by_key.mask.row(j)) {
      if (i < problem.rows()) {
        mask.columns[next[i]++] = j;
      } else {
        proposal.prices[j] = 0;
      }
    }
  }
  if (!find_scores(problem, proposal)) return std::nullopt;

  // A key's price is the most that all its queries would pay.
  const std::vector<double>& thresholds = by_key.key_prices;
  const double shift = spare ? turned.spare_score - thresholds.back() : 0;
  for (Index i = 0; i < problem.rows(); ++i) {
    for (Offset e = mask.row_start[i]; e < mask.row_start[i + 1]; ++e) {
      double& price = proposal.prices[mask.columns[e]];
      price = std::min(price, proposal.scores[e] - thresholds[i] - shift);
    }
  }
  allow_for_rounding(proposal);
  return proposal;
}

}  // namespace maskopt::balancing
