#include "maskopt/solvers/aggregate.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "maskopt/linalg/buffer.hpp"
#include "monitor.hpp"

namespace maskopt {
namespace {

using linalg::Buffer;
using linalg::Operands;
using linalg::SumProgram;
using linalg::Team;
using Part = BlockPlan::Part;

// Adding numbers takes so little time that this many bytes count as one unit of a Monitor's work.
constexpr Offset kBytesPerUnit = 64;
// Finding a row takes as long as adding one of this length.
constexpr Offset kLeastRowBytes = 128;
// Writing an output, which is seldom in the cache, takes as long as this many reads.
constexpr Offset kCostOfOutput = 3;

bool drops_residual(const BlockPlan& plan, const AggregateOptions& options) {
  return options.approximate && plan.terms().residual_entries() > 0;
}

/// The matrix that the options choose: the mask or its terms alone, either way round.
class Operator {
 public:
  Operator(const BlockPlan& plan, const AggregateOptions& options, const Team& team)
      : rows_(options.transpose ? plan.cols() : plan.rows()),
        cols_(options.transpose ? plan.rows() : plan.cols()),
        added_(plan.program(drops_residual(plan, options) ? Part::positive : Part::whole,
                            options.transpose, team)) {
    if (drops_residual(plan, options) && std::ranges::count(plan.terms().signs, -1) > 0) {
      subtracted_ = &plan.program(Part::negative, options.transpose, team);
    }
  }

  template <class Real>
  void multiply(Operands<Real> operands, bool mean, const Team& team) const {
    std::vector<double> counts;
    if (mean) operands.divisors = added_.row_sums();
    if (mean && subtracted_ != nullptr) {
      std::ranges::transform(added_.row_sums(), subtracted_->row_sums(), std::back_inserter(counts),
                             std::minus());
      operands.divisors = counts;
    }
    signed_sum(operands, [&](const SumProgram& part, const auto& into) { part.run(into, team); });
  }

  template <class Real>
  void attend(linalg::Features<Real> features, Operands<Real> operands, const Team& team) const {
    const auto attend_part = [&](const SumProgram& part, const auto& into) {
      part.attend(features, into, team);
    };
    std::vector<double> weights;
    // Neither part alone knows a row's whole weight.
    if (subtracted_ != nullptr && std::exchange(features.normalize, false)) {
      const std::vector<Real> ones(cols_, 1);
      std::vector<Real> totals(rows_);
      signed_sum(Operands<Real>{ones.data(), totals.data(), 1, 1}, attend_part);
      weights.assign(totals.begin(), totals.end());
      operands.divisors = weights;
    }
    signed_sum(operands, attend_part);
  }

 private:
  template <class Real, class Apply>
  void signed_sum(Operands<Real> operands, const Apply& apply) const {
    apply(added_, operands);
    if (subtracted_ == nullptr) return;
    Buffer<Real> excess(operands.items * rows_ * operands.width);
    Real* const out = std::exchange(operands.out, excess.data());
    apply(*subtracted_, operands);
    std::transform(out, out + excess.size(), excess.begin(), out, std::minus());
  }

  Offset rows_;
  Offset cols_;
  const SumProgram& added_;
  const SumProgram* subtracted_ = nullptr;
};

template <class Real>
void check_shape(const Stack<Real>& stack, const char* name, Offset items, Offset rows,
                 Offset cols) {
  if (stack.items == items && stack.rows == rows && stack.cols == cols && items >= 0 && cols >= 0) {
    return;
  }
  const auto text = [](Offset count, Offset height, Offset width) {
    return (count == 1 ? "" : std::to_string(count) + " x ") + std::to_string(height) + " x " +
           std::to_string(width);
  };
  throw std::invalid_argument(std::string(name) + " are " +
                              text(stack.items, stack.rows, stack.cols) + ", but the plan needs " +
                              text(items, rows, cols));
}

template <class Real>
void check_input(Stack<const Real> input, const char* name, Offset rows, Offset cols,
                 Stack<Real> out) {
  check_shape(input, name, out.items, rows, cols);
  if (input.step() < input.cols || out.step() != out.cols) {
    throw std::invalid_argument(
        "rows must not overlap, and those of the output must be contiguous");
  }
  if (input.size() == 0 || out.size() == 0) return;
  const std::less<const Real*> before;
  const Real* const end = input.row(input.items - 1, rows - 1) + cols;
  if (before(input.data, out.data + out.size()) && before(out.data, end)) {
    throw std::invalid_argument(std::string("the output overlaps the ") + name);
  }
}

/// `row_bytes` are added for each read of the schedule, in one item.
template <class Work>
AggregateResult monitored(const BlockPlan& plan, const AggregateOptions& options, Offset items,
                          Offset row_bytes, const Work& work) {
  Monitor monitor(options, items);
  AggregateResult result;
  if (drops_residual(plan, options)) {
    result.status = Status::feasible;
    result.mask_error = plan.mask_error();
  }
  try {
    const auto solve = [&](Index item, const Team& team) {
      work(Operator(plan, options, team), item, team);
    };
    const Offset outputs = options.transpose ? plan.cols() : plan.rows();
    const Offset rows_visited =
        plan.row_reads() + plan.schedule().steps() + kCostOfOutput * outputs;
    monitor.for_each_item(rows_visited * std::max(row_bytes, kLeastRowBytes) / kBytesPerUnit,
                          std::cref(solve));
  } catch (const Interrupted& interrupted) {
    result.status = interrupted.status;
  }
  result.seconds = monitor.seconds();
  return result;
}

}  // namespace

template <class Real>
AggregateResult aggregate(const BlockPlan& plan, Stack<const Real> values, Stack<Real> out,
                          const AggregateOptions& options) {
  check_input(values, "values", options.transpose ? plan.rows() : plan.cols(), values.cols, out);
  check_shape(out, "outputs", out.items, options.transpose ? plan.cols() : plan.rows(),
              values.cols);
  const auto multiply = [&](const Operator& matrix, Index /*item*/, const Team& team) {
    matrix.multiply(Operands<Real>{values.data, out.data, out.items, out.cols, values.step()},
                    options.mean, team);
  };
  return monitored(plan, options, 1, out.items * out.cols * sizeof(Real), multiply);
}

template <class Real>
AggregateResult linear_attention(const BlockPlan& plan, Stack<const Real> queries,
                                 Stack<const Real> keys, Stack<const Real> values, Stack<Real> out,
                                 const AggregateOptions& options) {
  const Offset rows = options.transpose ? plan.cols() : plan.rows();
  const Offset cols = options.transpose ? plan.rows() : plan.cols();
  const Offset features = queries.cols;
  check_input(queries, "queries", rows, features, out);
  check_input(keys, "keys", cols, features, out);
  check_input(values, "values", cols, values.cols, out);
  check_shape(out, "outputs", out.items, rows, values.cols);
  const auto one_item = [&](const Operator& matrix, Index item, const Team& team) {
    matrix.attend(linalg::Features<Real>{queries.row(item, 0), keys.row(item, 0), features,
                                         queries.step(), keys.step(), options.normalize},
                  Operands<Real>{values.row(item, 0), out.row(item, 0), 1, out.cols, values.step()},
                  team);
  };
  return monitored(plan, options, out.items, features * out.cols * sizeof(Real), one_item);
}

template AggregateResult aggregate(const BlockPlan&, Stack<const float>, Stack<float>,
                                   const AggregateOptions&);
template AggregateResult aggregate(const BlockPlan&, Stack<const double>, Stack<double>,
                                   const AggregateOptions&);
template AggregateResult linear_attention(const BlockPlan&, Stack<const float>, Stack<const float>,
                                          Stack<const float>, Stack<float>,
                                          const AggregateOptions&);
template AggregateResult linear_attention(const BlockPlan&, Stack<const double>,
                                          Stack<const double>, Stack<const double>, Stack<double>,
                                          const AggregateOptions&);

}  // namespace maskopt
