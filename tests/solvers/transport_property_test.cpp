// Every answer comes with a proof, and these check it on all pairs with arithmetic of their own.
#include <doctest/doctest.h>

#include <numeric>

#include "dice.hpp"
#include "transport_cases.hpp"

namespace maskopt::oracle {
namespace {

using Table = TransportCase::Table;

using testing::trials;

/// Most problems are tiny, and a few are large enough for each method to have its turn.
int longest_side(unsigned seed, int large) {
  if (seed % 100 == 0) return large;
  return seed % 10 == 0 ? 70 : 5 + 15 * static_cast<int>(seed % 2);
}

Eigen::Map<const Eigen::ArrayXd> as_array(const std::vector<double>& list) {
  return {list.data(), std::ssize(list)};
}

Table dense_plan(const TransportResult& result) {
  Table plan = Table::Zero(result.plan.rows, result.plan.cols);
  for (Index i = 0, e = 0; i < result.plan.rows; ++i) {
    for (const Index j : result.plan.row(i)) plan(i, j) += result.mass[e++];
  }
  return plan;
}

/// f[i] + g[j] for each pair, after `each` is applied to both.
template <class Each>
Table outer_sum(const TransportResult& result, const Each& each) {
  return as_array(result.f).unaryExpr(each).replicate(1, result.plan.cols) +
         as_array(result.g).unaryExpr(each).transpose().replicate(result.plan.rows, 1);
}

void check_shortfall(const TransportCase& problem, const Shortfall& proof) {
  const auto reached = (problem.cost(proof.sources, Eigen::all) < kBarred).colwise().any();
  const double need = as_array(problem.source)(proof.sources).sum();
  const double room = reached.transpose().select(as_array(problem.target), 0).sum();
  CHECK(need - room > 1e-10 * as_array(problem.source).sum());
  CHECK(proof.need - proof.room == doctest::Approx(need - room).epsilon(1e-4).scale(0));
}

void check_marginals(const TransportCase& problem, const Table& plan) {
  const double missed = (plan.rowwise().sum() - as_array(problem.source)).abs().sum() +
                        (plan.colwise().sum().transpose() - as_array(problem.target)).abs().sum();
  CHECK(missed <= 1.001e-9 * as_array(problem.source).sum());
  CHECK((plan >= 0 && (plan == 0 || problem.cost < kBarred)).all());
}

void check_exact(const TransportCase& problem, const TransportResult& result) {
  const Table plan = dense_plan(result);
  const Table& cost = problem.cost;
  CHECK(result.status == Status::optimal);
  CHECK(result.plan.edges() < problem.rows + problem.cols);
  check_marginals(problem, plan);
  const double least = (plan > 0).select(cost, kBarred).minCoeff();
  const double most = (plan > 0).select(cost, -kBarred).maxCoeff();
  // A product or a distance is rounded at the size of its terms.
  const bool given = std::holds_alternative<Scores>(problem.costs) &&
                     std::get<Scores>(problem.costs).storage().index() != 1;
  const double rounding = 1e-12 * std::max(-least, most) + (given ? 0 : 1e-15 * problem.spread);
  const Table slack = cost - outer_sum(result, std::identity());
  const Table sizes = outer_sum(result, [](double x) { return std::abs(x); });
  CHECK(sizes.allFinite());
  CHECK((slack >= -rounding - 1e-14 * sizes).all());
  const double allowed = (1e-9 * (most - least) + rounding + 1e-100) * plan.sum();
  CHECK((plan > 0).select(plan * slack, 0).sum() <= allowed);
  CHECK(std::abs((plan > 0).select(plan * cost, 0).sum() - result.objective) <= allowed);
}

/// A regularised plan is best if it has its marginals and follows from its potentials.
void check_regularised(const TransportCase& problem, const TransportOptions& options,
                       const TransportResult& result) {
  const Table plan = dense_plan(result);
  check_marginals(problem, plan);
  CHECK(result.status == (options.density < 1 ? Status::feasible : Status::optimal));
  const double weight = options.entropy + options.quadratic;
  const Table gain = (outer_sum(result, std::identity()) - problem.cost) / weight;
  Table wanted = gain.max(0);
  if (options.entropy > 0) wanted = gain.unaryExpr([](double x) { return std::exp(x); });
  if (options.density < 1) wanted = (plan > 0).select(wanted, 0);
  const Table sizes = outer_sum(result, [](double x) { return std::abs(x); });
  const Table slope = options.entropy > 0 ? plan : Table((plan + wanted > 0).cast<double>());
  const double rounding = 1e-14 * (slope > 0).select(slope * sizes, 0).sum() / weight;
  CHECK((plan - wanted).abs().sum() <= 1e-9 * plan.sum() + rounding);
  CHECK(result.bound <= result.objective);
}

std::vector<double> wild_start(TransportCase& problem) {
  std::vector<double> start(problem.one_in(8) ? problem.cols : 0);
  const double size = problem.spread * std::pow(100, problem.below(6) - 1);
  for (double& value : start) value = size * problem.normal();
  return start;
}

TEST_CASE("random exact plans prove themselves") {
  for (int seed = 0; seed < trials(2000); ++seed) {
    CAPTURE(seed);
    TransportCase problem(seed, longest_side(seed, 400));
    const std::vector<double> start = wild_start(problem);
    TransportOptions options{.source = problem.source, .target = problem.target};
    options.warm_start = start;
    options.threads = 1;
    if (problem.one_in(3)) {
      options.hierarchy = static_cast<Hierarchy>(problem.below(4));
      options.preconditioner = static_cast<Preconditioner>(problem.below(3));
    }
    TransportResult result;
    CHECK_NOTHROW(result = transport(problem.costs, options));
    if (result.infeasibility) check_shortfall(problem, *result.infeasibility);
    if (!result.f.empty()) check_exact(problem, result);
  }
}

TEST_CASE("random regularised plans meet their optimality conditions") {
  for (int seed = 0; seed < trials(2000); ++seed) {
    CAPTURE(seed);
    TransportCase problem(seed + (1U << 31U), longest_side(seed, 120));
    const std::vector<double> start = wild_start(problem);
    TransportOptions options{.source = problem.source, .target = problem.target};
    options.warm_start = start;
    options.threads = 1;
    const double spread = problem.spread > 0 ? problem.spread : std::abs(problem.cost.minCoeff());
    const double weight =
        (std::isnormal(spread) ? spread : 1) * std::pow(10, 4 * problem.uniform() - 3);
    if (problem.one_in(2)) {
      options.entropy = weight;
    } else {
      options.quadratic = weight / as_array(problem.source).sum();
    }
    if (problem.one_in(8)) options.density = problem.uniform();
    CAPTURE(options.entropy);
    TransportResult result;
    CHECK_NOTHROW(result = transport(problem.costs, options));
    if (result.infeasibility) check_shortfall(problem, *result.infeasibility);
    if (!result.f.empty()) check_regularised(problem, options, result);
  }
}

}  // namespace
}  // namespace maskopt::oracle
