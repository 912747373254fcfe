// The options, checked and spelt out for each row and key.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "balance/problem.hpp"

namespace maskopt::balancing {

/// No row or key can have more pairs, and sums of such counts cannot overflow.
constexpr std::int64_t kLargestCount = std::numeric_limits<Index>::max();

/// Throws std::invalid_argument for options that are out of range or have no meaning together.
void check_options(const BalanceOptions& options);

/// What holds for every item of a batch.
struct Order {
  /// Throws std::invalid_argument as `check_options` does, and for what does not fit the shape.
  /// Throws NotEnoughMemory.
  Order(std::span<const Scores> batch, const BalanceOptions& given);

  const BalanceOptions& options;
  Index items = 0;
  /// In tiles, if there is a block size.
  Index rows = 0;
  Index keys = 0;
  Index classes = 0;
  std::vector<std::int64_t> distinct_labels;
};

/// One item's part of the order.
struct Request : Degrees<std::int64_t> {
  /// Throws std::invalid_argument for lists of the wrong length or with impossible numbers.
  Request(const Order& order, Index item);

  const BalanceOptions& options;
  /// Whether the caller has bounded the loads. If not, `min_load` and `max_load` are wide open.
  bool bounded = false;
  Index classes = 0;
  /// The class of each query, if the caller has labelled them.
  std::vector<Index> labelled;
  /// Empty, or a price for each key of each class.
  std::vector<double> warm_start;
};

/// Such as "window 8 and global_keys 2", or empty if no pair is forced.
std::string forcing_options(const BalanceOptions& options);

/// For a row with more forced keys than its width.
[[noreturn]] void refuse_forced(const BalanceOptions& options, Index row, Offset forced,
                                Offset width);

}  // namespace maskopt::balancing
