#include "balance/nesting.hpp"

#include <algorithm>
#include <stdexcept>

#include "balance/sweep.hpp"

namespace maskopt::balancing {
namespace {

// With less load than this on a copy, Newton's method needs a start from the plain problem.
constexpr Offset kLeastCopyLoad = 1;

/// The queries, each at its class's copies of the keys, and then the slack rows.
class NestedSource : public linalg::Source {
 public:
  NestedSource(std::shared_ptr<const Source> plain, const std::vector<Index>& classes,
               const Pattern& slack, Index longest_slack)
      : Source(plain->rows() + slack.rows, slack.cols, plain->pairs() + slack.edges(),
               std::max(plain->longest_row(), longest_slack)),
        plain_(std::move(plain)),
        classes_(classes),
        slack_(slack),
        zeros_(longest_slack) {}

  void visit(std::span<const Index> rows, const linalg::RowVisitor& visitor) const override {
    const auto is_slack = [&](Index i) { return i >= plain_->rows(); };
    while (!rows.empty()) {
      const std::span queries(rows.begin(), std::ranges::find_if(rows, is_slack));
      if (queries.empty()) {
        const auto columns = slack_.row(rows[0] - plain_->rows());
        visitor(rows[0], {zeros_.data(), columns.data(), static_cast<Index>(columns.size())});
      } else {
        plain_->visit(queries, [&](Index i, linalg::Row row) {
          row.first = classes_[i] * plain_->cols();
          visitor(i, row);
        });
      }
      rows = rows.subspan(std::max<std::size_t>(queries.size(), 1));
    }
  }

  void exact(Index i, const linalg::Row& row, std::span<const Index> positions,
             double* out) const override {
    if (i >= plain_->rows()) {
      std::fill_n(out, positions.size(), 0);
      return;
    }
    linalg::Row plain = row;
    plain.first = 0;
    plain_->exact(i, plain, positions, out);
  }

  [[nodiscard]] bool computed() const override { return plain_->computed(); }

  /// Serves every copy of a key that is asked for, which its callers can bear.
  [[nodiscard]] std::unique_ptr<Source> narrowed(const std::vector<Index>& columns) const override {
    std::vector<bool> asked(plain_->cols());
    for (const Index column : columns) asked[column % plain_->cols()] = true;
    std::vector<Index> keys = indices(0, plain_->cols());
    std::erase_if(keys, [&](Index j) { return !asked[j]; });
    return std::make_unique<NestedSource>(plain_->narrowed(keys), classes_, slack_, zeros_.size());
  }

 private:
  std::shared_ptr<const Source> plain_;
  const std::vector<Index>& classes_;
  const Pattern& slack_;
  std::vector<float> zeros_;
};

/// The sum over the classes at one key.
std::int64_t sum_at(const std::vector<std::int64_t>& counts, Index key, Index keys) {
  std::int64_t total = 0;
  for (Offset copy = key; copy < std::ssize(counts); copy += keys) total += counts[copy];
  return total;
}

}  // namespace

std::optional<Infeasibility> find_clash(const Problem& plain, const Ranges& in_classes) {
  for (Index j = 0; j < plain.keys(); ++j) {
    const auto need =
        std::max(plain.degrees.min_load[j], sum_at(in_classes.least, j, plain.keys()));
    const auto room = std::min(plain.degrees.max_load[j], sum_at(in_classes.most, j, plain.keys()));
    if (need <= room) continue;
    return {{0,
             Infeasibility::Side::keys,
             {},
             {j},
             need,
             room,
             "its loads in the classes cannot add up to one that its overall bounds allow"}};
  }
  return std::nullopt;
}

bool binds_nothing(const Problem& plain, const Ranges& in_classes) {
  for (Index copy = 0; copy < std::ssize(in_classes.most); ++copy) {
    const bool roomy = in_classes.most[copy] >= plain.degrees.max_load[copy % plain.keys()];
    if (!roomy || in_classes.least[copy] > 0) return false;
  }
  return true;
}

Nesting::Nesting(const Problem& plain, const std::vector<Index>& classes, Ranges in_classes,
                 const std::vector<double>& warm_start)
    : plain_(plain), classes_(classes), copies_(static_cast<Index>(in_classes.most.size())) {
  for (Index copy = 0; copy < copies_; ++copy) {
    std::int64_t& most = in_classes.most[copy];
    most = std::min(most, plain.degrees.max_load[copy % plain.keys()]);
  }
  Degrees<std::int64_t> degrees{plain.degrees.width, in_classes.most, in_classes.most};
  Index spares = 0;
  for (Index j = 0; j < plain.keys(); ++j) {
    spares = std::max(spares, add_slack_rows(j, in_classes, degrees));
  }
  slack_.cols = copies_ + spares;
  degrees.min_load.resize(slack_.cols, 0);
  degrees.max_load.resize(slack_.cols, kLargestCount);

  Survey survey = plain;
  Index longest = 0;
  for (Index i = 0; i < slack_.rows; ++i) {
    survey.allowed.push_back(static_cast<Index>(slack_.row(i).size()));
    longest = std::max(longest, survey.allowed.back());
  }
  if (!survey.largest.empty()) survey.largest.resize(survey.allowed.size(), 0);
  nested_ = std::make_unique<Problem>(
      std::make_unique<NestedSource>(plain.source, classes, slack_, longest), std::move(survey),
      std::move(degrees), plain.team, plain.log);
  nested_->queries = plain.rows();
  nested_->nested = true;
  nested_->warm_start = warm_start;
  if (warm_start.empty() && plain.total_width > 0 && plain.total_width < kLeastCopyLoad * copies_)
    nested_->warm_start = guess_prices();
  if (!nested_->warm_start.empty()) nested_->warm_start.resize(slack_.cols);
  const Degrees<std::int64_t>& nested = nested_->degrees;
  if (slack_.rows > 0 && std::equal(nested.min_load.begin(), nested.min_load.begin() + copies_,
                                    nested.max_load.begin())) {
    nested_->align = [this](Estimate& estimate) { align_classes(estimate); };
  }
}

std::vector<double> Nesting::guess_prices() const {
  Estimate estimate = estimate_prices(plain_);
  const std::vector<double> overall = estimate.prices;
  estimate.prices.resize(slack_.cols);
  std::vector<LostKey> copies(copies_);
  for (Index copy = 0; copy < copies_; ++copy) {
    estimate.prices[copy] = overall[copy % plain_.keys()];
    copies[copy] = {copy, static_cast<float>(nested_->degrees.max_load[copy]), 0};
  }
  for (Index i = 0; i < slack_.rows; ++i) {
    estimate.thresholds.push_back(-overall[slack_.row(i)[0] % plain_.keys()]);
  }
  sweep_keys(*nested_->source, indices(0, nested_->rows()), false, copies, estimate);
  return estimate.prices;
}

void Nesting::align_classes(Estimate& estimate) const {
  // The slack rows choose among the classes and spare keys, which is a small problem of its own.
  const Index keys = plain_.keys();
  const Index classes = copies_ / keys;
  const auto group_of = [&](Index key) {
    return key < copies_ ? key / keys : classes + key - copies_;
  };
  if (!(as_array(estimate.prices).abs() < kLargestPrice).all()) return;
  const Degrees<std::int64_t>& all = nested_->degrees;
  const Index groups = group_of(slack_.cols);
  Degrees<std::int64_t> degrees{{all.width.begin() + plain_.rows(), all.width.end()},
                                std::vector<std::int64_t>(groups),
                                std::vector<std::int64_t>(groups)};
  for (Index key = 0; key < slack_.cols; ++key)
    degrees.max_load[group_of(key)] += all.max_load[key];
  for (Index i = 0; i < plain_.rows(); ++i) degrees.max_load[classes_[i]] -= all.width[i];
  if (std::ranges::min(degrees.max_load) < 0) return;
  std::copy_n(degrees.max_load.begin(), classes, degrees.min_load.begin());
  std::vector<linalg::RowBlock<double>> offers(1);
  for (Index i = 0; i < slack_.rows; ++i) {
    for (const Index key : slack_.row(i))
      offers[0].add(group_of(key), key < copies_ ? -estimate.prices[key] : 0);
    offers[0].end_row();
  }
  const linalg::Team alone(plain_.team.poller());
  const std::shared_ptr source = make_source(groups, std::move(offers));
  Log log = plain_.log.aside();
  Problem small(source, survey_rows(*source, alone), std::move(degrees), alone, log);
  if (count_against_degrees(small)) return;
  const Estimate choice = estimate_prices(small);

  const std::vector<double>& shifts = choice.prices;
  for (Index key = 0; key < slack_.cols; ++key) {
    estimate.prices[key] = shifts[group_of(key)] + (key < copies_ ? estimate.prices[key] : 0);
  }
  for (Index i = 0; i < plain_.rows(); ++i) estimate.thresholds[i] -= shifts[classes_[i]];
  std::ranges::copy(choice.thresholds, estimate.thresholds.begin() + plain_.rows());
}

Index Nesting::add_slack_rows(Index key, const Ranges& in_classes, Degrees<std::int64_t>& degrees) {
  const Index keys = plain_.keys();
  const std::int64_t full = sum_at(in_classes.most, key, keys);
  const std::int64_t least = sum_at(in_classes.least, key, keys);
  const std::int64_t most_slack = full - std::max(least, plain_.degrees.min_load[key]);
  const std::int64_t least_slack = full - std::min(full, plain_.degrees.max_load[key]);
  std::vector<Index> open;
  for (Index copy = key; copy < copies_; copy += keys) {
    if (in_classes.least[copy] < in_classes.most[copy]) open.push_back(copy);
  }
  const auto add_row = [&](std::int64_t width, Offset spares) {
    if (plain_.rows() + Offset{slack_.rows} >= Index{1} << 29) {
      throw std::invalid_argument("these classes need a flow of more than 2^29 rows");
    }
    slack_.columns.insert(slack_.columns.end(), open.begin(), open.end());
    for (Index spare = 0; spare < spares; ++spare) slack_.columns.push_back(copies_ + spare);
    slack_.row_start.push_back(slack_.edges());
    ++slack_.rows;
    degrees.width.push_back(width);
  };
  // Where each class is at its floor or its ceiling, one row can take a unit from each.
  const bool no_minimum = most_slack == full - least;
  if (full - least == std::ssize(open) && !(no_minimum && least_slack == 0)) {
    if (most_slack > 0) add_row(most_slack, most_slack - least_slack);
    return static_cast<Index>(most_slack - least_slack);
  }
  // Wider ranges start at zero, so a copy can bear any number of rows of width 1.
  for (Offset unit = 0; unit < least_slack; ++unit) add_row(1, 0);
  if (no_minimum) {
    for (const Index copy : open) degrees.min_load[copy] = in_classes.least[copy];
    return 0;
  }
  for (Offset unit = least_slack; unit < most_slack; ++unit) add_row(1, 1);
  return most_slack > least_slack ? 1 : 0;
}

BalanceResult Nesting::undo(BalanceResult result) const {
  if (result.infeasibility) {
    undo(*result.infeasibility);
    return result;
  }
  Pattern& mask = result.mask;
  mask.rows = plain_.rows();
  mask.cols = plain_.keys();
  mask.row_start.resize(mask.rows + 1);
  mask.columns.resize(mask.row_start.back());
  for (Index i = 0; i < mask.rows; ++i) {
    const auto row = std::span(mask.columns).subspan(mask.row_start[i], mask.row(i).size());
    const Index first = row.empty() ? 0 : row[0] / mask.cols * mask.cols;
    for (Index& column : row) column -= first;
  }
  result.key_prices.resize(copies_);
  return result;
}

void Nesting::undo(Infeasibility& proof) const {
  // What the slack rows add to one side is taken from both.
  const bool rows_short = proof.short_side == Infeasibility::Side::rows;
  std::int64_t slack = 0;
  for (Index row = 0; row < slack_.rows; ++row) {
    if (std::ranges::binary_search(proof.rows, plain_.rows() + row)) {
      slack += nested_->degrees.width[plain_.rows() + row];
    } else if (!rows_short) {
      slack += std::ranges::count_if(slack_.row(row), [&](Index copy) {
        return std::ranges::binary_search(proof.keys, copy);
      });
    }
  }
  proof.need -= slack;
  proof.room -= slack;
  std::erase_if(proof.rows, [&](Index i) { return i >= plain_.rows(); });
  std::erase_if(proof.keys, [&](Index copy) { return copy >= copies_; });
  for (Index& key : proof.keys) key %= plain_.keys();
  std::ranges::sort(proof.keys);
  proof.keys.erase(std::unique(proof.keys.begin(), proof.keys.end()), proof.keys.end());
}

}  // namespace maskopt::balancing
