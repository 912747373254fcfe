// The pairs that a window and global keys put into every mask. They are set aside before the
// solve, and put back after it.
#pragma once

#include <vector>

#include "balance/request.hpp"
#include "maskopt/linalg/edited_source.hpp"

namespace maskopt::balancing {

/// Appends the positions of the row's pairs at these columns, but for those that are forbidden.
void list_allowed(const linalg::Row& row, linalg::Stretch columns, std::vector<Index>& positions);

class Forced {
 public:
  /// Throws std::invalid_argument if a row has more forced keys than its width.
  Forced(const linalg::Source& source, const Request& request, const linalg::Team& team);

  [[nodiscard]] bool any() const { return window_ || global_keys_ > 0; }
  [[nodiscard]] Index global_keys() const { return global_keys_; }
  /// The forced pairs: those of global keys and of the window that are allowed.
  [[nodiscard]] const Pattern& pairs() const { return pairs_; }
  [[nodiscard]] double score() const { return score_; }

  /// The source with those pairs forbidden.
  [[nodiscard]] std::shared_ptr<const linalg::Source> set_aside(
      std::shared_ptr<const linalg::Source> source) const;
  /// Adds them to a solved mask and to its figures.
  void put_back(BalanceResult& result) const;

 private:
  /// Row i's window, less the global keys.
  [[nodiscard]] linalg::Stretch window_of(Index i) const;

  std::optional<Offset> window_;
  Index global_keys_;
  Pattern pairs_;
  double score_ = 0;
};

}  // namespace maskopt::balancing
