#include "transport/row_costs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "maskopt/linalg/edited_source.hpp"
#include "maskopt/linalg/least.hpp"
#include "transport/point_source.hpp"

namespace maskopt::transporting {
namespace {

using linalg::Row;
using linalg::Source;
using Bytes = std::span<const std::uint8_t>;

// The scale is read from this many rows, and from this many costs of each.
constexpr Index kSurveyed = 12;
constexpr Index kSurveyedCosts = 128;

/// Serves +inf wherever `allowed` is zero, as `linalg::masked` serves -inf for scores.
class MaskedCosts : public Source {
 public:
  MaskedCosts(std::shared_ptr<const Source> inner, Bytes allowed)
      : Source(inner->rows(), inner->cols(), inner->pairs(), inner->longest_row()),
        inner_(std::move(inner)),
        allowed_(allowed) {}

  void visit(std::span<const Index> rows, const linalg::RowVisitor& visitor) const override {
    linalg::Buffer<double> scratch(longest_row());
    inner_->visit(rows, [&](Index i, const Row& row) {
      visitor(i, linalg::bar(row, allowed_.data() + Offset{i} * cols(), scratch.data()));
    });
  }

 private:
  std::shared_ptr<const Source> inner_;
  Bytes allowed_;
};

/// Polls within a block of rows, which in a large problem takes seconds.
class Polled : public Source {
 public:
  static constexpr Offset kPairsPerPoll = Offset{1} << 23;

  Polled(std::shared_ptr<const Source> inner, const Team& team)
      : Source(inner->rows(), inner->cols(), inner->pairs(), inner->longest_row()),
        inner_(std::move(inner)),
        team_(team) {}

  void visit(std::span<const Index> rows, const linalg::RowVisitor& visitor) const override {
    Offset read = 0;
    inner_->visit(rows, [&](Index i, const Row& row) {
      read += row.length;
      if (read > kPairsPerPoll) {
        read = 0;
        team_.poll();
      }
      visitor(i, row);
    });
  }

  void exact(Index i, const Row& row, std::span<const Index> positions,
             double* out) const override {
    inner_->exact(i, row, positions, out);
  }

 private:
  std::shared_ptr<const Source> inner_;
  const Team& team_;
};

/// How far the cheapest eighth of a row reaches above its least cost, or 0 if all costs tie.
double near_rise(const Row& row, double sign, double least) {
  // Costs that jump by this factor are stand-ins for forbidden pairs, however many they are.
  constexpr double kJump = 1e5;
  std::vector<double> above;
  above.reserve(std::min(row.length, kSurveyedCosts));
  for (Index at = 0; at < row.length; at += 1 + row.length / kSurveyedCosts) {
    const double rise = sign * row.value(at) - least;
    if (rise > 0 && rise < kInfinity) above.push_back(rise);
  }
  if (above.empty()) return 0;
  const auto low = above.begin() + std::ssize(above) / 8;
  std::ranges::nth_element(above, low);
  double below = 0;
  for (Index at = 0; at < row.length; ++at) {
    const double rise = sign * row.value(at) - least;
    if (rise < *low / 2) below = std::max(below, rise);
  }
  return below > 0 && below < *low / kJump ? below : *low;
}

/// Products are exact only on a list of pairs.
bool rounds(const Scores& scores) {
  return std::holds_alternative<Scores::Factors>(scores.storage()) &&
         !std::holds_alternative<PatternView>(scores.allowed());
}

[[noreturn]] void refuse_costs(Index i, const Row& row, double sign) {
  Index at = 0;
  while (sign * row.value(at) > -kInfinity) ++at;
  throw std::invalid_argument("the cost at row " + std::to_string(i) + ", column " +
                              std::to_string(row.column(at)) +
                              (std::isnan(row.value(at)) ? " is NaN" : " is -inf"));
}

}  // namespace

Table to_table(const MatrixView& view) {
  return std::visit(
      [&]<class Real>(const Real* data) -> Table {
        using Stored = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
        return Eigen::Map<const Stored, 0, Eigen::OuterStride<>>(data, view.rows, view.cols,
                                                                 Eigen::OuterStride<>(view.stride))
            .template cast<double>();
      },
      view.data);
}

RowCosts::RowCosts(const Costs& costs, bool wide, const Team& team) {
  const Bytes* bytes = nullptr;
  if (const auto* points = std::get_if<Points>(&costs)) {
    source = point_source(*points, team);
    bytes = std::get_if<Bytes>(&points->allowed);
    if (bytes != nullptr) source = linalg::masked(std::move(source), *bytes);
    sign = -1;
  } else if (const auto& scores = std::get<Scores>(costs);
             const auto* factors = std::get_if<Scores::Factors>(&scores.storage())) {
    Scores::Factors used = *factors;
    if (wide) {
      queries_ = to_table(factors->queries);
      keys_ = to_table(factors->keys);
      used = {view_of(queries_), view_of(keys_)};
    }
    source = make_source(Scores(Scores::Storage(used)).restricted_to(scores.allowed()), team);
    bytes = std::get_if<Bytes>(&scores.allowed());
    rounded = rounds(scores);
    sign = -1;
  } else {
    bytes = std::get_if<Bytes>(&scores.allowed());
    source = make_source(bytes != nullptr ? Scores(scores.storage()) : scores, team);
    if (bytes != nullptr) source = std::make_unique<MaskedCosts>(std::move(source), *bytes);
  }
  survey(bytes != nullptr, team);
}

RowCosts::RowCosts(std::shared_ptr<const Source> made, const Scores& scores, const Team& team)
    : source(std::move(made)), sign(-1), rounded(rounds(scores)) {
  survey(std::holds_alternative<Bytes>(scores.allowed()), team);
}

void RowCosts::survey(bool masked, const Team& team) {
  stored = !masked && !source->computed();
  if (source->pairs() > Polled::kPairsPerPoll) {
    source = std::make_unique<Polled>(std::move(source), team);
  }
  const linalg::Blocks cut = blocks();
  least.resize(cut.rows);
  row_start.resize(cut.rows + 1);
  std::vector<Offset> counts(cut.count);
  std::vector<std::uint8_t> valid(cut.rows);
  team.run(cut.count, [&](int b) {
    Offset count = 0;
    source->visit_range(cut.begin(b), cut.end(b), [&](Index i, const Row& row) {
      const linalg::CostSummary summary = linalg::summarise_costs(row, sign);
      row_start[i + 1] = row.length;
      least[i] = summary.least;
      valid[i] = summary.valid ? 1 : 0;
      count += summary.allowed;
    });
    counts[b] = count;
  });
  const auto first = static_cast<Index>(std::ranges::find(valid, 0) - valid.begin());
  if (first < cut.rows) {
    source->visit({&first, 1}, [&](Index i, const Row& row) { refuse_costs(i, row, sign); });
  }
  std::partial_sum(row_start.begin(), row_start.end(), row_start.begin());
  allowed = std::reduce(counts.begin(), counts.end());
}

std::vector<Index> RowCosts::surveyed_rows() const {
  std::vector<Index> rows;
  for (Index i = 0; i < source->rows(); i += std::max(1, source->rows() / kSurveyed)) {
    rows.push_back(i);
  }
  return rows;
}

double RowCosts::pairs_within(double reach) const {
  const std::vector<Index> rows = surveyed_rows();
  double count = 0;
  source->visit(rows, [&](Index i, const Row& row) {
    for (Index at = 0; at < row.length; ++at) {
      count += sign * row.value(at) - least[i] < reach ? 1 : 0;
    }
  });
  return count * source->rows() / static_cast<double>(rows.size());
}

bool RowCosts::tied() const {
  const VectorXd zeros = VectorXd::Zero(source->cols());
  // A row that ties outweighs so many that do not.
  constexpr int kWeight = 4;
  int balance = 0;
  source->visit(surveyed_rows(), [&](Index /*i*/, const Row& row) {
    const linalg::TwoLeast found = linalg::two_least(row, sign, zeros.data());
    balance += found.least == found.second ? kWeight : -1;
  });
  return balance > 0;
}

double RowCosts::rise() const {
  if (rise_) return *rise_;
  std::vector<double> rises;
  source->visit(surveyed_rows(),
                [&](Index i, const Row& row) { rises.push_back(near_rise(row, sign, least[i])); });
  return rise_.emplace(typical(rises));
}

double RowCosts::scale() const {
  if (std::isnormal(rise())) return rise();
  const double size = least.size() > 0 ? std::abs(least.minCoeff()) : 0;
  return std::isnormal(size) ? size : 1;
}

}  // namespace maskopt::transporting
