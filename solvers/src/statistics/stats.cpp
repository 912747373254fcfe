#include "maskopt/solvers/stats.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "maskopt/graph/memory.hpp"
#include "maskopt/graph/stacked.hpp"
#include "maskopt/linalg/top.hpp"
#include "statistics/score_items.hpp"

namespace maskopt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Of a checked mask whose rows ascend.
MaskStats load_stats(const PatternView& mask, Index items) {
  require_memory(static_cast<double>(items) * mask.cols * sizeof(Index), "the list of loads");
  MaskStats all{.pairs = std::ssize(mask.columns), .min_width = mask.rows > 0 ? mask.cols : 0};
  all.loads.resize(Offset{items} * mask.cols);
  for (Index i = 0; i < mask.rows; ++i) {
    const auto width = static_cast<Index>(mask.row(i).size());
    all.min_width = std::min(all.min_width, width);
    all.max_width = std::max(all.max_width, width);
  }
  for (Offset item = 0; item < items; ++item) {
    const Offset rows = mask.rows / items;
    Index* loads = all.loads.data() + item * mask.cols;
    for (Offset at = mask.row_start[item * rows]; at < mask.row_start[(item + 1) * rows]; ++at) {
      ++loads[mask.columns[at]];
    }
  }
  if (all.loads.empty()) return all;
  all.min_load = std::ranges::min(all.loads);
  all.max_load = std::ranges::max(all.loads);
  all.histogram.resize(Offset{all.max_load} + 1);
  for (const Index load : all.loads) ++all.histogram[load];
  const auto keys = static_cast<double>(all.loads.size());
  all.mean_load = static_cast<double>(all.pairs) / keys;
  for (Index load = all.min_load; load <= all.max_load; ++load) {
    const double excess = load - all.mean_load;
    all.load_variance += static_cast<double>(all.histogram[load]) * excess * excess / keys;
  }
  return all;
}

/// Differences are taken row by row, so that a large common offset costs no precision.
struct Tally {
  double score = 0;
  double top = 0;
  double lost = 0;  ///< top − score
  double gain = 0;  ///< top − chance
  Offset forbidden = 0;

  void add(const Tally& more) {
    score += more.score;
    top += more.top;
    lost += more.lost;
    gain += more.gain;
    forbidden += more.forbidden;
  }
};

/// The mean of the allowed scores, less `base`.
double mean_above(const linalg::Row& row, Index allowed, double base) {
  return std::visit(
      [&]<class Real>(const Real* first) {
        const Eigen::Map<const Eigen::ArrayX<Real>> scores(first, row.length);
        const auto excess = scores.template cast<double>() - base;
        if (allowed == row.length) return excess.mean();
        return (excess > -kInfinity).select(excess, 0.0).sum() / allowed;
      },
      row.values);
}

/// One thread's comparison of a mask's rows with their best keys.
class RowJudge {
 public:
  explicit RowJudge(const linalg::Source& source) : source_(&source) {}

  void add(Index i, const linalg::Row& row, std::span<const Index> keys, const linalg::Top& top) {
    find_allowed(row, keys);
    Tally one{.score = exact_sum(i, row, positions_),
              .top = exact_sum(i, row, top.positions),
              .forbidden = std::ssize(keys) - std::ssize(positions_)};
    one.lost = one.top - one.score;
    const linalg::RowSummary summary = linalg::summarise(row);
    const auto width = static_cast<Index>(top.keys.size());
    if (width > 0 && width < summary.allowed && summary.smallest < summary.largest) {
      for (const double score : exact_) one.gain += score - top.least;
      one.gain -= width * mean_above(row, summary.allowed, top.least);
    }
    tally_.add(one);
  }

  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  void find_allowed(const linalg::Row& row, std::span<const Index> keys) {
    positions_.clear();
    for (const Index key : keys) {
      const Index at = linalg::up_to_key(row, key).length - 1;
      if (at >= 0 && row.column(at) == key && row.value(at) > -kInfinity) positions_.push_back(at);
    }
  }

  /// Leaves the terms in `exact_`.
  double exact_sum(Index i, const linalg::Row& row, std::span<const Index> positions) {
    exact_.resize(std::ssize(positions));
    source_->exact(i, row, positions, exact_.data());
    return exact_.sum();
  }

  const linalg::Source* source_;
  std::vector<Index> positions_;
  Eigen::ArrayXd exact_;
  Tally tally_;
};

Tally judge_item(const PatternView& mask, Index item, const linalg::Source& source, bool causal,
                 const linalg::Team& team) {
  const auto keys_of = [&](Index i) { return mask.row(item * source.rows() + i); };
  std::vector<Index> widths(source.rows());
  for (Index i = 0; i < source.rows(); ++i) widths[i] = static_cast<Index>(keys_of(i).size());
  const auto blocks = linalg::Blocks::split(source.rows(), source.pairs(), source.longest_row());
  std::vector<RowJudge> judges(blocks.count, RowJudge(source));
  linalg::visit_tops(source, blocks, widths, causal, team,
                     [&](int block, Index i, const linalg::Row& row, const linalg::Top& top) {
                       judges[block].add(i, row, keys_of(i), top);
                     });
  Tally total;
  for (const RowJudge& judge : judges) total.add(judge.tally());
  return total;
}

ScoreStats score_stats(std::span<const Tally> items) {
  Tally total;
  for (const Tally& item : items) total.add(item);
  ScoreStats all{total.score, total.top, total.top - total.gain,
                 total.gain > 0 ? 1 - total.lost / total.gain : 1, total.forbidden};
  if (total.forbidden > 0) all.score = all.score_kept = -kInfinity;
  return all;
}

}  // namespace

MaskStats stats(const PatternView& mask, const StatsOptions& options) {
  const Monitor monitor(options, 1);
  rows_per_item(mask, options.items);
  MaskStats all = load_stats(rows_ascend(mask) ? mask : sorted_rows(mask).view(), options.items);
  all.seconds = monitor.seconds();
  return all;
}

MaskStats stats(const PatternView& mask, std::span<const Scores> batch,
                const StatsOptions& options) {
  Monitor monitor(options, batch.size());
  check_pattern(mask, "mask");
  if (!rows_ascend(mask)) return stats(sorted_rows(mask).view(), batch, options);
  const Offset rows = batch.empty() ? 0 : std::ssize(batch) * batch[0].rows();
  const Index cols = batch.empty() ? mask.cols : batch[0].cols();
  if (mask.rows != rows || mask.cols != cols) {
    throw std::invalid_argument("the mask is " + std::to_string(mask.rows) + " x " +
                                std::to_string(mask.cols) + ", but the scores are " +
                                std::to_string(rows) + " x " + std::to_string(cols) +
                                (batch.size() > 1 ? " when stacked by rows" : ""));
  }
  MaskStats all = load_stats(mask, static_cast<Index>(batch.size()));
  std::vector<Tally> tallies(batch.size());
  all.status = for_each_source(
      batch, monitor, [&](Index item, const linalg::Source& source, const linalg::Team& team) {
        tallies[item] = judge_item(mask, item, source, options.causal, team);
      });
  if (all.status == Status::optimal) all.scores = score_stats(tallies);
  all.seconds = monitor.seconds();
  return all;
}

MaskStats stats(const PatternView& mask, const Scores& scores, const StatsOptions& options) {
  return stats(mask, std::span(&scores, 1), options);
}

}  // namespace maskopt
