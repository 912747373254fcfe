// Seeded random transport problems of every form, each with its costs written out in full.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "maskopt/solvers/transport.hpp"

namespace maskopt::oracle {

constexpr double kBarred = std::numeric_limits<double>::infinity();

/// It is not copied, as its costs and options borrow from it.
class TransportCase {
 public:
  using Table = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  TransportCase(unsigned seed, int longest_side) : random_(seed) {
    rows = 1 + below(longest_side);
    cols = one_in(2) ? rows : 1 + below(longest_side);
    const int form = below(7);
    if (form == 0) draw_grids();
    if (form == 1 || form == 2) draw_points();
    if (form == 3) draw_factors();
    if (form > 3) draw_matrix();
    draw_masses();
    if (form > 0 && one_in(3)) forbid(form > 3);
    if (form > 3) store_matrix(form == 4);
    if (!allowed_.empty()) restrict();
  }
  TransportCase(const TransportCase&) = delete;

  int below(int count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  double uniform() { return std::ldexp(static_cast<double>(random_()) + 0.5, -32); }
  double normal() { return std::sqrt(-2 * std::log(uniform())) * std::cos(2 * M_PI * uniform()); }

  Index rows;
  Index cols;
  Table cost;  ///< With kBarred at forbidden pairs.
  /// Of the costs that are neither forbidden nor stand-ins for that.
  double spread = 0;
  bool has_stand_ins = false;
  std::vector<double> source;
  std::vector<double> target;
  Costs costs = Points{};

 private:
  template <class Draw>
  Table table(Index height, Index width, const Draw& draw) {
    Table values(height, width);
    for (double& value : values.reshaped<Eigen::RowMajor>()) value = draw();
    return values;
  }

  Table vectors(Index count, Index dimension, int kind) {
    return table(count, dimension, [&] {
      if (kind == 0) return static_cast<double>(below(3));
      return kind == 1 ? normal() / normal() : normal();
    });
  }

  void measure_points() {
    const auto metric = static_cast<Metric>(below(3));
    cost = Table::NullaryExpr(rows, cols, [&](Eigen::Index i, Eigen::Index j) {
      const auto apart = first_.row(i) - second_.row(j);
      if (metric == Metric::cityblock) return apart.abs().sum();
      return metric == Metric::euclidean ? std::sqrt(apart.square().sum()) : apart.square().sum();
    });
    const Offset dimension = first_.cols();
    costs = Points{{first_.data(), rows, dimension, dimension},
                   {second_.data(), cols, dimension, dimension},
                   metric};
    spread = cost.maxCoeff() - cost.minCoeff();
  }

  void draw_grids() {
    const auto cells = [&](Index& count) {
      const Index height = 1 + below(static_cast<int>(std::sqrt(count)) + 1);
      const std::vector<double> list = grid_cells(height, std::max(1, count / height));
      count = static_cast<Index>(list.size() / 2);
      return Table(Eigen::Map<const Table>(list.data(), count, 2));
    };
    first_ = cells(rows);
    second_ = cells(cols);
    measure_points();
  }

  void draw_points() {
    const Index dimension = 1 + below(5);
    const double scale = one_in(4) ? std::pow(10, below(25) - 12) : 1;
    first_ = scale * vectors(rows, dimension, below(4));
    second_ = scale * (vectors(cols, dimension, below(4)) + below(3));
    measure_points();
  }

  void draw_factors() {
    const Index dimension = 1 + below(9);
    narrow_first_ = vectors(rows, dimension, below(4)).cast<float>();
    narrow_second_ = vectors(cols, dimension, below(4)).cast<float>();
    first_ = narrow_first_.cast<double>();
    second_ = narrow_second_.cast<double>();
    cost = -first_.matrix().lazyProduct(second_.matrix().transpose()) / std::sqrt(dimension);
    costs = one_in(2) ? Scores::from_factors(first_, second_)
                      : Scores::from_factors(narrow_first_, narrow_second_);
    spread = cost.maxCoeff() - cost.minCoeff();
  }

  void draw_matrix() {
    const int kind = below(9);
    const Table a = vectors(rows, 1, below(4)).replicate(1, cols);
    const Table b = vectors(cols, 1, below(4)).transpose().replicate(rows, 1);
    cost = vectors(rows, cols, kind);
    if (kind == 2) cost = a * b;
    if (kind == 3) cost = (a - b).abs();
    if (kind == 4) cost = a + b + below(2) * 1e-3 * cost;
    if (kind == 5) cost = (3 * cost).exp();
    if (kind == 6) cost = cost.max(1);
    if (one_in(5)) cost += 1e6;
    if (one_in(4)) cost *= std::pow(10, below(41) - 20);
    narrow_ = one_in(2);
    if (narrow_) cost = cost.cast<float>().cast<double>();
    spread = cost.maxCoeff() - cost.minCoeff();
  }

  void draw_masses() {
    const int kind = below(5);
    const double total = one_in(5) ? std::pow(10, below(41) - 20) : 1;
    for (auto [side, size] : {std::pair(&source, rows), std::pair(&target, cols)}) {
      const bool zeros = kind > 1 && one_in(3);
      Eigen::Map<Eigen::ArrayXd> masses((side->resize(size), side->data()), size);
      for (double& mass : masses) {
        mass = kind == 2 ? 1 + below(3) : 1;
        if (kind > 2) mass = kind == 3 ? uniform() : std::pow(10, -14 * uniform());
        if (zeros && one_in(3)) mass = 0;
      }
      if (masses.sum() == 0) masses[below(size)] = 1;
      masses *= total / masses.sum();
    }
  }

  /// At random, in a triangle, in blocks or all. Mostly the north-west corner's plan stays allowed.
  void forbid(bool is_matrix) {
    const int shape = below(5);
    const double share = uniform();
    allowed_.resize(cost.size());
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols; ++j) {
        const bool open = shape == 0 ? j * rows <= i * cols : 3 * i / rows == 3 * j / cols;
        allowed_[i * cols + j] = (shape > 1 ? uniform() > share : open) ? 1 : 0;
      }
    }
    has_stand_ins = is_matrix && one_in(3);
    if (shape == 4) std::ranges::fill(allowed_, 0);
    if (has_stand_ins || shape == 4 || !one_in(4)) allow_a_plan(shape == 4 && one_in(2));
    const double size = std::max(cost.abs().maxCoeff(), 1e-20);
    const double barred = has_stand_ins ? std::min(size * (one_in(2) ? 1e9 : 1e30), 3e38) : kBarred;
    for (Offset e = 0; e < cost.size(); ++e) {
      if (allowed_[e] == 0) cost.data()[e] = static_cast<float>(barred);
    }
    if (has_stand_ins || (is_matrix && one_in(2))) allowed_.clear();
  }

  /// It stays the only plan even `with_triangle`, the pairs to its left.
  void allow_a_plan(bool with_triangle) {
    std::vector<double> supply = source;
    std::vector<double> demand = target;
    for (Index i = 0, j = 0; i < rows && j < cols;) {
      for (Index k = with_triangle ? 0 : j; k <= j; ++k) allowed_[i * cols + k] = 1;
      const double moved = std::min(supply[i], demand[j]);
      demand[j] -= moved;
      ++((supply[i] -= moved) == 0 ? i : j);
    }
  }

  void store_matrix(bool sparse) {
    narrow_first_ = cost.cast<float>();
    costs = narrow_ ? Scores(narrow_first_) : Scores(cost);
    if (!sparse) return;
    std::vector<double> values;
    std::ranges::copy_if(cost.reshaped<Eigen::RowMajor>(), std::back_inserter(values),
                         [](double value) { return value < kBarred; });
    costs = Scores::from_rows(allowed_list(), std::move(values));
  }

  [[nodiscard]] Pattern allowed_list() const {
    Pattern list{rows, cols};
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols; ++j) {
        if (cost(i, j) < kBarred) list.columns.push_back(j);
      }
      list.row_start.push_back(list.edges());
    }
    return list;
  }

  void restrict() {
    list_ = allowed_list();
    const Scores::Allowed allowed =
        one_in(2) ? Scores::Allowed(list_.view()) : std::span<const std::uint8_t>(allowed_);
    if (auto* points = std::get_if<Points>(&costs)) {
      points->allowed = allowed;
    } else {
      costs = std::get<Scores>(costs).restricted_to(allowed);
    }
  }

  using Narrow = Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  std::mt19937 random_;
  bool narrow_ = false;
  Table first_;
  Table second_;
  Narrow narrow_first_;
  Narrow narrow_second_;
  std::vector<std::uint8_t> allowed_;
  Pattern list_;
};

}  // namespace maskopt::oracle
