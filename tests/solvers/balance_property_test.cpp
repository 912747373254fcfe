#include <random>

#include "balance_oracle.hpp"
#include "dice.hpp"

namespace maskopt::oracle {
namespace {

using testing::trials;

class Instances {
 public:
  explicit Instances(unsigned seed) : random_(seed) {}

  int below(int limit) { return static_cast<int>(random_() % limit); }

  Eigen::MatrixXd gaussian(int rows, int cols) {
    return Eigen::MatrixXd::NullaryExpr(rows, cols, [&] { return normal_(random_); });
  }

  Instance instance(int most_rows, int most_keys) {
    const int rows = 1 + below(most_rows);
    const int keys = 1 + below(most_keys);
    Instance made{scores(rows, keys), std::vector<int>(rows, 1 + below(1 + below(keys)))};
    if (below(4) == 0) std::ranges::generate(made.width, [&] { return below(1 + keys / 2); });
    const int total = std::reduce(made.width.begin(), made.width.end());
    const int slack = below(2) * below(6);
    const bool open = below(8) == 0;
    for (int j = 0; j < keys; ++j) {
      made.min_load.push_back(std::max(0, total / keys - below(1 + slack)));
      made.max_load.push_back(open ? 1000000 : (total + keys - 1) / keys + below(1 + slack));
    }
    return made;
  }

 private:
  Eigen::MatrixXd plain_scores(int rows, int keys) {
    Eigen::MatrixXd noise = gaussian(rows, keys);
    const int rank = 1 + below(3);
    switch (below(9)) {
      case 0:
        return (noise * below(4)).array().round();
      case 1:
        return gaussian(rows, rank) * gaussian(rank, keys);
      case 2:
        return (3 * noise).array().exp();
      case 3:
        return noise.rowwise() + 100 * gaussian(1, keys).row(0);
      case 4: {
        const int kinds = 1 + below(8);
        const Eigen::ArrayXi row_kinds =
            Eigen::ArrayXi::NullaryExpr(rows, [&] { return below(std::min(kinds, rows)); });
        const Eigen::ArrayXi key_kinds =
            Eigen::ArrayXi::NullaryExpr(keys, [&] { return below(std::min(kinds, keys)); });
        return noise(row_kinds, key_kinds);
      }
      case 5:
        return (gaussian(rows, 1).replicate(1, keys) - gaussian(1, keys).replicate(rows, 1))
                   .cwiseAbs() *
               -1;
      case 6:
        return noise.cwiseProduct((2 * gaussian(rows, 1)).array().exp().matrix() *
                                  (2 * gaussian(1, keys)).array().exp().matrix());
      default:
        return noise;
    }
  }

  Eigen::MatrixXd scores(int rows, int keys) {
    Eigen::MatrixXd made = plain_scores(rows, keys);
    if (below(4) == 0) made *= std::pow(10.0, below(51) - 25);
    if (below(8) == 0) made.array() += 1e6 * made.cwiseAbs().maxCoeff();
    if (below(2) == 0) return made;
    const double stand_in = std::array{kForbidden, kForbidden, -1e9, -1e30}[below(4)];
    const int percent = below(80);
    for (double& score : made.reshaped()) score = below(100) < percent ? stand_in : score;
    return made;
  }

  std::mt19937 random_;
  std::normal_distribution<double> normal_;
};

/// Solves the instance as float32, float64 or a list of edges, and sometimes from wild prices.
BalanceResult solve(Instance& instance, Instances& instances) {
  BalanceOptions options = instance.options();
  const Eigen::MatrixXd prices = instances.gaussian(1, static_cast<int>(instance.scores.cols())) *
                                 std::pow(10.0, 10 * instances.below(3));
  if (instances.below(6) == 0) options.warm_start = {prices.data(), instance.min_load.size()};
  const int storage = instances.below(3);
  if (storage == 0) return balance(instance.scores, options);
  if (storage == 1) {
    const Eigen::MatrixXf narrow = instance.scores.cwiseMin(1e38).cast<float>();
    instance.scores = narrow.cast<double>();
    return balance(narrow, options);
  }
  std::vector<Index> rows;
  std::vector<Index> keys;
  std::vector<double> values;
  for (Index j = 0; j < instance.scores.cols(); ++j) {
    for (Index i = 0; i < instance.scores.rows(); ++i) {
      if (instance.scores(i, j) == kForbidden) continue;
      rows.push_back(i);
      keys.push_back(j);
      values.push_back(instance.scores(i, j));
    }
  }
  return balance(
      Scores::from_edges(instance.scores.rows(), instance.scores.cols(), rows, keys, values),
      options);
}

TEST_CASE("tiny problems have the optimum that brute force finds") {
  for (int seed = 0; seed < trials(3000); ++seed) {
    CAPTURE(seed);
    Instances instances(seed);
    Instance instance = instances.instance(5, 4);
    const BalanceResult result = solve(instance, instances);
    const double best = brute_force(instance, 0, std::vector<int>(instance.min_load.size()));
    if (best == kForbidden) {
      check_infeasible(instance, result);
    } else {
      const double allowed = check_optimal(instance, result);
      CHECK(std::abs(result.objective - best) <= allowed);
    }
  }
}

TEST_CASE("larger problems come with a proof, one way or the other") {
  int solved = 0;
  for (int seed = 0; seed < trials(600); ++seed) {
    CAPTURE(seed);
    Instances instances(seed);
    const auto [rows, keys] =
        std::vector<std::pair<int, int>>{{30, 30}, {200, 200}, {1500, 12}, {12, 1500}}[seed % 4];
    Instance instance = instances.instance(rows, keys);
    const BalanceResult result = solve(instance, instances);
    if (result.status == Status::infeasible) {
      check_infeasible(instance, result);
    } else {
      check_optimal(instance, result);
      ++solved;
    }
  }
  CHECK(solved > trials(400));
}

TEST_CASE("queries and keys too many to multiply at once are balanced over all pairs") {
  Instances instances(1);
  const Eigen::MatrixXf distinct = instances.gaussian(2400, 16).cast<float>();
  for (const int kinds : {2400, 40, 1}) {
    CAPTURE(kinds);
    const Eigen::ArrayXi tokens =
        Eigen::ArrayXi::NullaryExpr(2400, [&] { return instances.below(kinds); });
    const Eigen::MatrixXf queries = distinct(tokens, Eigen::all).array() + 0.5F;
    const Eigen::MatrixXf keys = distinct(tokens, Eigen::all).rowwise().reverse();
    const std::vector<int> eight(2400, 8);
    const Instance instance{queries.cast<double>() * keys.cast<double>().transpose() / 4, eight,
                            eight, eight};
    check_optimal(instance, balance(Scores::from_factors(queries, keys), {.width = 8}));
  }
}

}  // namespace
}  // namespace maskopt::oracle
