#pragma once

#include <memory>
#include <vector>

#include "balance/forced.hpp"

namespace maskopt::balancing {

/// The fewest and the most pairs at each of some places.
struct Ranges {
  std::vector<std::int64_t> least;
  std::vector<std::int64_t> most;
};

/// Bounds on the loads, forced pairs included. They do not apply to global keys.
struct Loads {
  Ranges of_keys;
  /// For each class, on the pairs that it has at any one key. Empty to ignore the classes.
  Ranges in_classes;
};

/// One item, ready to be solved under any bounds on the loads.
class Model {
 public:
  /// `scores` are those `given`, less any penalty for distance.
  Model(const std::shared_ptr<const linalg::Source>& scores, const Scores& given,
        const Request& request, const linalg::Team& team, Log& log);

  /// The caller's bounds or else floor and ceiling, and floor and ceiling in each class.
  [[nodiscard]] Loads asked_loads() const;

  /// Sets the forced pairs aside, nests the classes, solves that plain problem, and undoes both.
  [[nodiscard]] BalanceResult solve(const Loads& loads) const;

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] const std::vector<Index>& classes() const { return classes_; }
  [[nodiscard]] Index global_keys() const { return forced_.global_keys(); }

 private:
  /// What the bounds leave for unforced pairs at each key: overall, or else class after class.
  /// A `most` below zero means that the forced pairs alone break it.
  [[nodiscard]] Ranges left_at_keys(const Loads& loads) const;
  [[nodiscard]] Ranges left_in_classes(const Loads& loads) const;
  [[nodiscard]] std::optional<Infeasibility> overloaded(const Ranges& left, bool by_class) const;
  [[nodiscard]] BalanceResult solve_unforced(const Loads& loads) const;
  [[nodiscard]] BalanceResult solve_plain(Problem& problem) const;

  const Scores& given_;
  const Request& request_;
  const linalg::Team& team_;
  Log& log_;
  std::vector<Index> classes_;
  Forced forced_;
  std::shared_ptr<const linalg::Source> source_;
  Survey survey_;
  std::vector<std::int64_t> width_;  ///< Less the forced keys.
};

}  // namespace maskopt::balancing
