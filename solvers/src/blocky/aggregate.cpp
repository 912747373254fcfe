#include "maskopt/solvers/aggregate.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <string>

#include "maskopt/linalg/buffer.hpp"
#include "monitor.hpp"

namespace maskopt {
namespace {

using linalg::Buffer;
using linalg::Team;
using Part = BlockPlan::Part;

// Adding a number takes so little time that this many count as one unit of a Monitor's work.
constexpr Offset kAdditionsPerUnit = 16;

/// The matrix that the options choose: the mask or its terms alone, either way round.
class Operator {
 public:
  Operator(const BlockPlan& plan, const AggregateOptions& options)
      : rows(options.transpose ? plan.cols() : plan.rows()),
        cols(options.transpose ? plan.rows() : plan.cols()),
        drops_residual(options.approximate && plan.terms().residual_entries() > 0),
        added_(plan.program(drops_residual ? Part::positive : Part::whole, options.transpose)) {
    if (drops_residual && std::ranges::count(plan.terms().signs, -1) > 0) {
      subtracted_ = &plan.program(Part::negative, options.transpose);
    }
  }

  template <class Real>
  void apply(const Real* values, Real* out, Offset items, Offset width, const Team& team) const {
    added_.run(values, out, items, width, team);
    if (subtracted_ == nullptr) return;
    Buffer<Real> excess(items * rows * width);
    subtracted_->run(values, excess.data(), items, width, team);
    std::transform(out, out + excess.size(), excess.begin(), out, std::minus());
  }

  [[nodiscard]] Offset work() const { return added_.work(); }

  const Offset rows;
  const Offset cols;
  const bool drops_residual;

 private:
  const linalg::SumProgram& added_;
  const linalg::SumProgram* subtracted_ = nullptr;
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
  const std::less<const Real*> before;
  if (before(input.data, out.data + out.size()) && before(out.data, input.data + input.size())) {
    throw std::invalid_argument(std::string("the output overlaps the ") + name);
  }
}

template <class Real>
void divide_row(Real* row, Offset width, Real weight) {
  for (Offset t = 0; t < width; ++t) row[t] = weight == 0 ? 0 : row[t] / weight;
}

template <class Work>
AggregateResult monitored(const BlockPlan& plan, const AggregateOptions& options, Offset items,
                          Offset width, const Work& work) {
  Monitor monitor(options, items);
  const Operator matrix(plan, options);
  AggregateResult result;
  if (matrix.drops_residual) {
    result.status = Status::feasible;
    for (const double value : plan.terms().residual_values) result.mask_error += value * value;
    result.mask_error = std::sqrt(result.mask_error);
  }
  try {
    monitor.for_each_item(matrix.work() * width / kAdditionsPerUnit,
                          [&](Index item, const Team& team) { work(matrix, item, team); });
  } catch (const Interrupted& interrupted) {
    result.status = interrupted.status;
  }
  result.seconds = monitor.seconds();
  return result;
}

/// One item of linear attention, a feature f at a time: out[i] += q[i][f] × (A (k[·][f] ∘ V))[i].
template <class Real>
void attend(const Operator& matrix, const Real* queries, const Real* keys, Offset features,
            const Real* values, Stack<Real> out, const Team& team) {
  const Offset width = out.cols;
  Buffer<Real> weighted(matrix.cols * width);
  Buffer<Real> sums(matrix.rows * width);
  std::fill_n(out.data, out.size(), 0);
  for (Offset f = 0; f < features; ++f) {
    for (Offset j = 0; j < matrix.cols; ++j) {
      const Real key = keys[j * features + f];
      for (Offset t = j * width; t < (j + 1) * width; ++t) weighted[t] = key * values[t];
    }
    matrix.apply(weighted.data(), sums.data(), 1, width, team);
    for (Offset i = 0; i < matrix.rows; ++i) {
      const Real query = queries[i * features + f];
      for (Offset t = i * width; t < (i + 1) * width; ++t) out.data[t] += query * sums[t];
    }
  }
}

}  // namespace

template <class Real>
AggregateResult aggregate(const BlockPlan& plan, Stack<const Real> values, Stack<Real> out,
                          const AggregateOptions& options) {
  check_input(values, "values", options.transpose ? plan.rows() : plan.cols(), values.cols, out);
  check_shape(out, "outputs", out.items, options.transpose ? plan.cols() : plan.rows(),
              values.cols);
  const auto multiply = [&](const Operator& matrix, Index /*item*/, const Team& team) {
    matrix.apply(values.data, out.data, out.items, out.cols, team);
    if (!options.mean) return;
    const std::vector<double> ones(matrix.cols, 1);
    std::vector<double> counts(matrix.rows);
    matrix.apply(ones.data(), counts.data(), 1, 1, team);
    for (Offset i = 0; i < out.items * out.rows; ++i) {
      divide_row(out.row(0, i), out.cols, static_cast<Real>(counts[i % out.rows]));
    }
  };
  return monitored(plan, options, 1, out.items * out.cols, multiply);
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
    attend(matrix, queries.row(item, 0), keys.row(item, 0), features, values.row(item, 0),
           {out.row(item, 0), rows, out.cols}, team);
    if (!options.normalize) return;
    Buffer<Real> key_sums(rows * features);
    matrix.apply(keys.row(item, 0), key_sums.data(), 1, features, team);
    for (Offset i = 0; i < rows; ++i) {
      const Real* query = queries.row(item, i);
      double weight = 0;
      for (Offset f = 0; f < features; ++f) weight += double{query[f]} * key_sums[i * features + f];
      divide_row(out.row(item, i), out.cols, static_cast<Real>(weight));
    }
  };
  return monitored(plan, options, out.items, out.cols, one_item);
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
