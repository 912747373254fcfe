// The online rule: row i takes its best keys up to i by score − price, among those under their cap.
// A key's price grows with its load, on the scale that the rows so far have shown.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "maskopt/linalg/top.hpp"
#include "maskopt/solvers/balance.hpp"

namespace maskopt::balancing {

/// What a new token brings besides its scores.
struct Token {
  std::int64_t width = 0;
  std::int64_t cap = 0;
  double least_price = 0;
};

class CausalRule {
 public:
  /// `slope` is the locality penalty for each token of distance.
  CausalRule(const BalanceOptions& options, double slope);
  CausalRule(const CausalRule&) = default;
  CausalRule& operator=(const CausalRule&) = delete;
  ~CausalRule() = default;

  /// Chooses the next row, which `source` is visiting, and returns its keys in ascending order.
  /// Later keys in it are not read. If it throws std::invalid_argument, the row may be given again.
  std::span<const Index> choose(const linalg::Source& source, const linalg::Row& whole,
                                const Token& token);

  /// Takes the first rows as they were chosen before, and reads only those that give the scale.
  void retrace(const linalg::Source& source, const PatternView& chosen, const Token& token);

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] std::span<const Index> loads() const { return std::span(loads_).first(rows_); }
  /// What each key's load has added to its price.
  [[nodiscard]] std::vector<double> prices() const;
  [[nodiscard]] double scale() const { return scale_; }

 private:
  struct Key {
    double cap;
    double rate;  ///< 1 / cap.
    double least_price;
    double discount;  ///< Its position times the slope.
  };

  void open_key(const Token& token);
  void take_keys(const linalg::Source& source, const linalg::Row& row, Offset width);
  void follow_scale(const linalg::Source& source, const linalg::Row& row, Offset width);
  /// Raises the loads, and sets the prices that go with them.
  void add_load(std::span<const Index> chosen, Index gain);

  BalanceOptions forcing_;
  double slope_;
  Index rows_ = 0;
  std::vector<Key> keys_;
  std::vector<Index> loads_;
  /// The price with the penalty folded in; infinite at full and global keys.
  std::vector<double> quoted_;
  linalg::Prices prices_{quoted_};
  std::array<double, 7> recent_scales_{};
  std::size_t measures_ = 0;
  double scale_ = 0;
  linalg::TopChooser chooser_;
  std::vector<Index> positions_;
  linalg::Buffer<Index> columns_;
};

/// Throws std::invalid_argument if one cap for all keys is below the width.
void check_cap(std::int64_t cap, std::int64_t width);

}  // namespace maskopt::balancing
