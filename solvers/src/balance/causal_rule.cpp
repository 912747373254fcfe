#include "balance/causal_rule.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <stdexcept>

#include "balance/estimate.hpp"
#include "balance/forced.hpp"
#include "balance/row_bound.hpp"

namespace maskopt::balancing {
namespace {

// A key's price is this many scales × (load / cap)⁴, so that its last places go to the rows that
// want them most. On real heads a higher price buys evenness with score, and a lower one gains
// none.
constexpr double kFullPrice = 2.5;
// The scale is measured on one row in this many, and more often at the start.
constexpr Index kRowsPerMeasure = 64;
constexpr Index kEarlyRowsPerMeasure = 8;
// Keeps prices finite in the precision of the scores.
constexpr double kLargestFloatPrice = 1e32;

// Looked up, as a branch on whether a key is full would be mispredicted.
constexpr std::array<double, 2> kBarred{0, kInfinity};

bool gives_scale(Index row) {
  return (row + 1) % (row < kRowsPerMeasure ? kEarlyRowsPerMeasure : kRowsPerMeasure) == 0;
}

double fourth_power(double value) { return value * value * (value * value); }

/// Drops the bits that float32 lacks, so that both precisions choose by the same price.
double shorten(double price) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(price) >> 29U << 29U);
}

}  // namespace

CausalRule::CausalRule(const BalanceOptions& options, double slope)
    : forcing_{.window = options.window, .global_keys = options.global_keys}, slope_(slope) {}

std::span<const Index> CausalRule::choose(const linalg::Source& source, const linalg::Row& whole,
                                          const Token& token) {
  const linalg::Row row = up_to_key(whole, rows_);
  const Offset width = std::min<Offset>(token.width, rows_ + 1);
  open_key(token);
  take_keys(source, row, width);

  const std::span<const Index> chosen = columns_at(row, positions_, columns_);
  if (gives_scale(rows_)) follow_scale(source, row, width);
  add_load(chosen, 1);
  ++rows_;
  return chosen;
}

void CausalRule::retrace(const linalg::Source& source, const PatternView& chosen,
                         const Token& token) {
  const auto take_rows_before = [&](Index end) {
    for (; rows_ < end; ++rows_) {
      open_key(token);
      add_load(chosen.row(rows_), 1);
    }
  };
  std::vector<Index> measured = indices(0, chosen.rows);
  std::erase_if(measured, std::not_fn(gives_scale));
  source.visit(measured, [&](Index i, const linalg::Row& row) {
    take_rows_before(i);
    open_key(token);
    follow_scale(source, up_to_key(row, i), std::min<Offset>(token.width, i + 1));
  });
  take_rows_before(chosen.rows);
}

void CausalRule::open_key(const Token& token) {
  if (rows_ == std::ssize(keys_)) {
    const std::size_t room = std::max<std::size_t>(2 * keys_.size(), 1024);
    keys_.resize(room);
    loads_.resize(room);
    quoted_.resize(room);
    prices_ = linalg::Prices(quoted_);
  }
  prices_.wide = quoted_;  // That of a copy still views the original's.
  const auto cap = static_cast<double>(rows_ < forcing_.global_keys ? 0 : token.cap);
  keys_[rows_] = {cap, 1 / std::max(cap, 1.0), token.least_price, slope_ * rows_};
  add_load({&rows_, 1}, 0);
}

void CausalRule::take_keys(const linalg::Source& source, const linalg::Row& row, Offset width) {
  const auto global = static_cast<Index>(std::min<Offset>(forcing_.global_keys, rows_ + 1));
  const auto recent = static_cast<Index>(
      forcing_.window ? std::max<Offset>(rows_ - *forcing_.window, global) : rows_ + 1);
  positions_.clear();
  list_allowed(row, {0, global}, positions_);
  const Offset leading = std::ssize(positions_);
  list_allowed(row, {recent, rows_ + 1}, positions_);
  const Offset forced = std::ssize(positions_);
  for (const Index at : positions_) {
    if (!(row.value(at) < kInfinity)) refuse_row(rows_, row);
  }
  if (forced > width) refuse_forced(forcing_, rows_, forced, width);
  for (const Index at : std::span(positions_).subspan(leading)) {
    const Index j = row.column(at);
    if (loads_[j] < keys_[j].cap) continue;
    throw std::invalid_argument("with " + forcing_options(forcing_) + ", key " + std::to_string(j) +
                                " must serve more than its max_load of " +
                                std::to_string(loads_[j]));
  }

  const linalg::Top top = chooser_.choose(source, rows_, up_to_key(row, recent - 1),
                                          static_cast<Index>(width - forced), &prices_);
  if (!top.valid && !summarise(row).valid) refuse_row(rows_, row);
  if (!top.valid) throw_overflow();
  positions_.insert(positions_.begin() + leading, top.positions.begin(), top.positions.end());
}

void CausalRule::follow_scale(const linalg::Source& source, const linalg::Row& row, Offset width) {
  const double seen = tail_scale(source, rows_, row, static_cast<Index>(width), prices_, chooser_);
  if (seen == 0) return;
  recent_scales_[measures_++ % recent_scales_.size()] = seen;
  const bool narrow = std::holds_alternative<const float*>(row.values);
  scale_ = std::min(median({recent_scales_.begin(),
                            recent_scales_.begin() + std::min(measures_, recent_scales_.size())}),
                    narrow ? kLargestFloatPrice : kLargestPrice);
}

void CausalRule::add_load(std::span<const Index> chosen, Index gain) {
  // Copies that the stores cannot alias.
  const double full_price = kFullPrice * scale_;
  Key* keys = keys_.data();
  Index* loads = loads_.data();
  double* wide = quoted_.data();
  float* narrow = prices_.narrow.data();
  for (const Index j : chosen) {
    const Key& key = keys[j];
    const double load = loads[j] += gain;
    const double price = std::max(full_price * fourth_power(load * key.rate), key.least_price);
    // The penalty differs from the discount by the same for all keys, as all lie behind the row.
    wide[j] = shorten(price - key.discount) + kBarred[static_cast<int>(load >= key.cap)];
    narrow[j] = static_cast<float>(wide[j]);
  }
}

std::vector<double> CausalRule::prices() const {
  std::vector<double> prices(rows_);
  for (Offset j = forcing_.global_keys; j < rows_; ++j) {
    prices[j] = kFullPrice * scale_ * fourth_power(loads_[j] * keys_[j].rate);
  }
  return prices;
}

void check_cap(std::int64_t cap, std::int64_t width) {
  if (cap >= width) return;
  throw std::invalid_argument("causal needs a max_load of at least the width, " +
                              std::to_string(width) + ", but it is " + std::to_string(cap));
}

}  // namespace maskopt::balancing
