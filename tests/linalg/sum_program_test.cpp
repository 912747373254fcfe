#include <doctest/doctest.h>

#include <Eigen/Core>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "every_target.hpp"
#include "maskopt/linalg/random.hpp"
#include "maskopt/linalg/schedule.hpp"

namespace maskopt::linalg {
namespace {

template <class Real>
using Rows = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Small whole numbers, which add up exactly in any order.
template <class Real>
Rows<Real> whole_numbers(Offset rows, Offset cols, std::uint64_t seed) {
  Rows<Real> numbers(rows, cols);
  for (Offset at = 0; at < numbers.size(); ++at) {
    numbers(at) = static_cast<Real>(scramble((seed << 32U) + at) % 5) - 2;
  }
  return numbers;
}

/// Steps of every shape. Most rows are empty, and some sums are never read.
Schedule irregular() {
  Schedule schedule{150, 40};
  std::uint64_t counter = 0;
  for (Index s = 0; s < 150; ++s) {
    for (auto left = scramble(counter++) % 4; left > 0; --left) {
      schedule.inputs.push_back(static_cast<Index>(scramble(counter++) % (schedule.cols + s)));
    }
    schedule.end_step(s % 3 == 0 ? 149 - s : Schedule::kNoRow);
  }
  return schedule;
}

Schedule prefix_sums(Index size) {
  Schedule schedule{size, size};
  for (Index i = 0; i < size; ++i) {
    schedule.inputs.push_back(i);
    if (i > 0) schedule.inputs.push_back(size + i - 1);
    schedule.end_step(i);
  }
  return schedule;
}

/// Three diagonals for the first `rows`, of which row 70 has one entry out of line.
Schedule diagonals(Index rows) {
  Schedule schedule{rows + 20, rows + 9};
  for (Index i = 0; i < rows; ++i) {
    if (i >= 37) schedule.inputs.push_back(i - 37);
    schedule.inputs.insert(schedule.inputs.end(), {i, i == 70 ? 0 : i + 9});
    schedule.end_step(i);
  }
  return schedule;
}

template <class Real>
Rows<Real> matrix_of(const Schedule& schedule) {
  Rows<Real> inputs = Rows<Real>::Identity(schedule.cols + schedule.steps(), schedule.cols);
  Rows<Real> matrix = Rows<Real>::Zero(schedule.rows, schedule.cols);
  for (Index s = 0; s < schedule.steps(); ++s) {
    for (const Index input : schedule.step(s)) inputs.row(schedule.cols + s) += inputs.row(input);
    if (schedule.targets[s] >= 0) matrix.row(schedule.targets[s]) = inputs.row(schedule.cols + s);
  }
  return matrix;
}

/// Rows of up to 300 entries, some of which repeat.
Schedule well_filled() {
  Schedule schedule{20, 150};
  for (Index i = 0; i < schedule.rows; ++i) {
    for (Index k = 0; k < 300 - 15 * i; ++k) {
      schedule.inputs.push_back(static_cast<Index>(scramble(1000 * i + k) % schedule.cols));
    }
    schedule.end_step(i);
  }
  return schedule;
}

TEST_CASE_TEMPLATE("products and attention match dense algebra at every width", Real, float,
                   double) {
  // The longest chain is summed in float64.
  for (const Schedule& schedule : {irregular(), well_filled(), diagonals(60), diagonals(90),
                                   prefix_sums(200), prefix_sums(520)}) {
    const SumProgram program(schedule);
    const Rows<Real> matrix = matrix_of<Real>(schedule);
    const Rows<Real> queries = whole_numbers<Real>(schedule.rows, 11, 1);
    const Rows<Real> keys = whole_numbers<Real>(schedule.cols, 11, 2);
    const Rows<Real> weights = matrix.cwiseProduct(queries * keys.transpose());
    for (const Offset width : {1, 2, 3, 5, 8, 13, 16, 17, 40, 64, 90, 100, 120, 129, 300}) {
      CAPTURE(width);
      const Rows<Real> values = whole_numbers<Real>(schedule.cols, width, 3);
      const Rows<Real> product = matrix * values;
      const Rows<Real> attended = weights * values;
      on_every_target([&] {
        Rows<Real> out = Rows<Real>::Ones(schedule.rows, width);
        const Operands<Real> operands{values.data(), out.data(), 1, width};
        program.run(operands, Team());
        CHECK((out == product));
        program.attend(Features<Real>{queries.data(), keys.data(), 11}, operands, Team());
        CHECK((out == attended));
      });
    }
  }
}

TEST_CASE("a long product asks for a stop on its way") {
  constexpr Index kSize = 100'000;
  const SumProgram program(prefix_sums(kSize));
  const std::vector<double> values(kSize, 1);
  std::vector<double> out(kSize);
  const Team team([&] {
    if (out.front() > 0) throw std::runtime_error("stop");
  });
  CHECK_THROWS_AS(program.run(Operands<double>{values.data(), out.data(), 1, 1}, team),
                  std::runtime_error);
  CHECK(out.back() == 0);
}

}  // namespace
}  // namespace maskopt::linalg
