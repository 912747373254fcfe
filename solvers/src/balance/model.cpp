#include "balance/model.hpp"

#include <algorithm>

#include "balance/classes.hpp"
#include "balance/greedy.hpp"
#include "balance/nesting.hpp"
#include "balance/solve.hpp"

namespace maskopt::balancing {
namespace {

void append_even_share(std::int64_t pairs, std::int64_t keys, Index copies, Ranges& ranges) {
  keys = std::max<std::int64_t>(keys, 1);
  ranges.least.insert(ranges.least.end(), copies, pairs / keys);
  ranges.most.insert(ranges.most.end(), copies, (pairs + keys - 1) / keys);
}

/// Takes each forced pair (i, j) from the range at `first_of(i)` + j, and empties the global keys'.
template <class FirstOf>
Ranges less_forced(Ranges ranges, const Forced& forced, const FirstOf& first_of) {
  const Pattern& pairs = forced.pairs();
  if (!forced.any()) return ranges;
  for (Index i = 0; i < pairs.rows; ++i) {
    for (const Index j : pairs.row(i)) {
      std::int64_t& least = ranges.least[first_of(i) + j];
      least = std::max<std::int64_t>(least - 1, 0);
      --ranges.most[first_of(i) + j];
    }
  }
  for (Offset first = 0; first < std::ssize(ranges.most); first += pairs.cols) {
    std::fill_n(ranges.least.begin() + first, forced.global_keys(), 0);
    std::fill_n(ranges.most.begin() + first, forced.global_keys(), 0);
  }
  return ranges;
}

}  // namespace

Model::Model(const std::shared_ptr<const linalg::Source>& scores, const Scores& given,
             const Request& request, const linalg::Team& team, Log& log)
    : given_(given),
      request_(request),
      team_(team),
      log_(log),
      classes_(classify(*scores, request, team)),
      forced_(*scores, request, team),
      source_(forced_.set_aside(scores)),
      survey_(survey_if_cheap(*source_, given, forced_.pairs(), team)),
      width_(request.width) {
  for (Index i = 0; i < scores->rows(); ++i) width_[i] -= std::ssize(forced_.pairs().row(i));
}

Loads Model::asked_loads() const {
  std::vector<std::int64_t> shared(std::max(request_.classes, 1));
  for (Index i = 0; i < source_->rows(); ++i) {
    const auto forced = forced_.pairs().row(i);
    const Offset exempt = std::ranges::lower_bound(forced, global_keys()) - forced.begin();
    shared[classes_.empty() ? 0 : classes_[i]] += request_.width[i] - exempt;
  }
  const Index sharing = source_->cols() - global_keys();
  Loads loads;
  if (request_.bounded) {
    loads.of_keys = {request_.min_load, request_.max_load};
  } else {
    append_even_share(sum(shared), sharing, source_->cols(), loads.of_keys);
  }
  for (Index k = 0; k < request_.classes; ++k) {
    append_even_share(shared[k], sharing, 1, loads.in_classes);
  }
  return loads;
}

Ranges Model::left_at_keys(const Loads& loads) const {
  return less_forced(loads.of_keys, forced_, [](Index /*i*/) { return 0; });
}

Ranges Model::left_in_classes(const Loads& loads) const {
  const Index keys = source_->cols();
  Ranges ranges;
  for (Index k = 0; k < request_.classes; ++k) {
    ranges.least.insert(ranges.least.end(), keys, loads.in_classes.least[k]);
    ranges.most.insert(ranges.most.end(), keys, loads.in_classes.most[k]);
  }
  return less_forced(std::move(ranges), forced_, [&](Index i) { return classes_[i] * keys; });
}

std::optional<Infeasibility> Model::overloaded(const Ranges& left, bool by_class) const {
  const auto worst = std::ranges::min_element(left.most);
  if (worst == left.most.end() || *worst >= 0) return std::nullopt;
  const auto [k, key] = std::div(static_cast<Index>(worst - left.most.begin()), source_->cols());
  Infeasibility proof{.keys = {key}};
  for (Index i = 0; i < source_->rows(); ++i) {
    if (by_class && classes_[i] != k) continue;
    if (std::ranges::binary_search(forced_.pairs().row(i), key)) proof.rows.push_back(i);
  }
  proof.need = std::ssize(proof.rows);
  proof.room = proof.need + *worst;
  proof.cause = "window " + std::to_string(request_.options.window.value_or(0)) +
                " forces these pairs on that key";
  if (by_class)
    proof.cause += ", and the classes let it serve no more of class " + std::to_string(k);
  return proof;
}

BalanceResult Model::solve(const Loads& loads) const {
  BalanceResult result = solve_unforced(loads);
  if (result.infeasibility) {
    std::string& cause = result.infeasibility->cause;
    if (!cause.empty()) return result;
    if (!loads.in_classes.most.empty()) cause = "the loads are bounded in each of the classes too";
    if (forced_.any()) {
      cause += (cause.empty() ? "" : ", and ") + std::string("the pairs forced by ") +
               forcing_options(request_.options) + " are already taken out of these numbers";
    }
    return result;
  }
  forced_.put_back(result);
  if (forced_.any() || request_.classes > 0) {
    note_loads(column_counts(result.mask.view()), global_keys(), result);
  }
  result.query_classes = classes_;
  return result;
}

BalanceResult Model::solve_unforced(const Loads& loads) const {
  Ranges at_keys = left_at_keys(loads);
  if (auto proof = overloaded(at_keys, false)) return infeasible(std::move(*proof));
  Problem plain(source_, survey_, {width_, std::move(at_keys.least), std::move(at_keys.most)},
                team_, log_);
  if (auto proof = count_against_degrees(plain)) return infeasible(std::move(*proof));
  if (loads.in_classes.most.empty()) {
    if (request_.classes == 0) plain.warm_start = request_.warm_start;
    const BalanceOptions& options = request_.options;
    if (!forced_.any() && options.locality == 0 && !options.trace_bounds) plain.unedited = &given_;
    return solve_plain(plain);
  }

  Ranges in_classes = left_in_classes(loads);
  if (auto proof = overloaded(in_classes, true)) return infeasible(std::move(*proof));
  if (auto proof = find_clash(plain, in_classes)) return infeasible(std::move(*proof));
  if (binds_nothing(plain, in_classes)) {
    BalanceResult result = solve_plain(plain);
    const std::vector<double> prices = result.key_prices;
    for (Index k = 1; k < request_.classes; ++k) {
      result.key_prices.insert(result.key_prices.end(), prices.begin(), prices.end());
    }
    return result;
  }
  Nesting nesting(plain, classes_, std::move(in_classes), request_.warm_start);
  auto proof = count_against_degrees(nesting.problem());
  return nesting.undo(proof ? infeasible(std::move(*proof)) : solve_plain(nesting.problem()));
}

BalanceResult Model::solve_plain(Problem& problem) const {
  if (request_.options.trace_bounds) problem.traced_score = forced_.score();
  return request_.options.method == Method::greedy ? solve_greedily(problem)
                                                   : balancing::solve(problem);
}

}  // namespace maskopt::balancing
