#include <stdexcept>
#include <thread>

#include "balance_oracle.hpp"

namespace maskopt::oracle {
namespace {

Eigen::MatrixXf hot_scores(Index tokens) {
  return Eigen::MatrixXf::Random(tokens, tokens).rowwise() + Eigen::RowVectorXf::Random(tokens);
}

TEST_CASE("the mask and the prices are the same at any thread count, ties included") {
  for (const float steps : {1e6F, 2.0F}) {
    const Eigen::MatrixXf scores = (hot_scores(700) * steps).array().round();
    const BalanceResult alone = balance(scores, {.width = 20, .threads = 1});
    const BalanceResult shared = balance(scores, {.width = 20, .threads = 3});
    REQUIRE(alone.mask.edges() == 14000);
    CHECK(shared.mask.columns == alone.mask.columns);
    CHECK(shared.key_prices == alone.key_prices);
  }
}

TEST_CASE("a batch stacks its items, and its worst status stands") {
  Eigen::MatrixXf second = hot_scores(30);
  const std::vector<Scores> batch{hot_scores(30), second};
  const BalanceResult both = balance(batch, {.width = 4});
  const BalanceResult one = balance(second, {.width = 4});
  CHECK(both.objectives[1] == one.objective);
  CHECK(both.objective == both.objectives[0] + both.objectives[1]);
  CHECK(std::ranges::equal(both.mask.row(59), one.mask.row(29)));

  second.row(7).tail(27).setConstant(static_cast<float>(kForbidden));
  const BalanceResult refused = balance(std::vector<Scores>{batch[0], second}, {.width = 4});
  const Infeasibility proof = refused.infeasibility.value_or(Infeasibility{});
  CHECK(refused.status == Status::infeasible);
  CHECK(proof.item == 1);
  CHECK(to_string(proof) ==
        "row 7 needs 4 pairs, but there is room for 3: no more pairs are allowed");
}

TEST_CASE("a warm start reaches the same optimum in fewer steps") {
  const Eigen::MatrixXf before = hot_scores(400);
  const Eigen::MatrixXf after = before + 0.005F * Eigen::MatrixXf::Random(400, 400);
  const BalanceResult first = balance(before, {.width = 25});
  const BalanceResult cold = balance(after, {.width = 25});
  const BalanceResult warm = balance(after, {.width = 25, .warm_start = first.key_prices});
  CHECK(warm.mask.columns == cold.mask.columns);
  CHECK(warm.iterations < cold.iterations);
}

TEST_CASE("keys that start with no load do not derail the prices when loads may vary") {
  // A tenth of the keys draw every query, so most have no load at zero prices.
  const Eigen::MatrixXd noise = Eigen::MatrixXd::Random(2500, 500);
  const Eigen::RowVectorXd appeal = Eigen::RowVectorXd::LinSpaced(500, 0, 1).array().pow(4) * 6;
  const Instance instance{noise.rowwise() + appeal, std::vector(2500, 3), std::vector(500, 10),
                          std::vector(500, 20)};
  const BalanceResult result = balance(instance.scores, instance.options());
  check_optimal(instance, result);
  CHECK(result.iterations < 40);
}

TEST_CASE("a stop request and a time limit each have their own status, and no mask") {
  const Eigen::MatrixXf scores = hot_scores(300);
  std::stop_source source;
  const auto cancel = [&](const Progress& /*progress*/) { source.request_stop(); };
  const BalanceResult cancelled =
      balance(scores, {.width = 9, .stop = source.get_token(), .progress = cancel});
  CHECK(cancelled.status == Status::cancelled);
  CHECK(cancelled.mask.edges() == 0);
  CHECK(balance(scores, {.width = 9, .time_limit = 0}).status == Status::time_limit);
}

TEST_CASE("progress comes on the caller's thread, and its exception reaches the caller") {
  const std::vector<Scores> batch(6, hot_scores(200));
  std::vector<std::thread::id> threads;
  const auto note = [&](const Progress& /*progress*/) {
    threads.push_back(std::this_thread::get_id());
  };
  balance(batch, {.width = 9, .threads = 2, .progress = note});
  CHECK(std::ranges::count(threads, std::this_thread::get_id()) ==
        std::max<Offset>(std::ssize(threads), 1));
  const auto fail = [](const Progress& /*progress*/) { throw std::domain_error("mine"); };
  CHECK_THROWS_AS(balance(batch, {.width = 9, .progress = fail}), std::domain_error);
}

TEST_CASE("the lowest score in very short rows does not cost the proof its precision") {
  constexpr double kLowest = std::numeric_limits<double>::lowest();
  const Instance instance{
      Eigen::MatrixXd{
          {-0.036, -0.02}, {kLowest, 0.557}, {kLowest, -0.769}, {-0.983, kLowest}, {0.889, 1.103}},
      {1, 1, 1, 1, 1},
      {2, 2},
      {3, 3}};
  const BalanceResult result = balance(instance.scores, {.width = 1});
  check_optimal(instance, result);
  CHECK(result.mask.columns == std::vector<Index>{0, 1, 1, 0, 1});
}

TEST_CASE("malformed options and scores throw, naming the cause") {
  const auto refuses = [](const Scores& scores, const BalanceOptions& options, const char* cause) {
    CHECK_THROWS_WITH_AS(balance(scores, options), doctest::Contains(cause), std::invalid_argument);
  };
  Eigen::MatrixXd scores = Eigen::MatrixXd::Ones(3, 4);
  refuses(scores, {}, "width is required");
  refuses(scores, {.width = -1}, "width is -1");
  refuses(scores, {.width = std::vector{1, 2}}, "2 numbers, but there are 3 queries");
  refuses(scores, {.width = 1, .min_load = 2, .max_load = 1}, "min_load 2 is above max_load 1");
  refuses(scores, {.width = 1, .threads = -2}, "threads is -2");
  refuses(scores * -1e308, {.width = 2}, "overflow");
  scores(2, 0) = scores(1, 3) = NAN;
  refuses(scores, {.width = 1}, "NaN at row 1, column 3");
}

}  // namespace
}  // namespace maskopt::oracle
