#include "maskopt/solvers/causal_stream.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "balance/causal_rule.hpp"
#include "balance/request.hpp"
#include "maskopt/graph/stacked.hpp"

namespace maskopt {
namespace {

using std::to_string;

BalanceOptions checked(const StreamOptions& stream) {
  BalanceOptions options{.locality = stream.locality,
                         .window = stream.window,
                         .global_keys = stream.global_keys,
                         .causal = true};
  balancing::check_options(options);
  if (stream.width < 0) {
    throw std::invalid_argument("width is " + to_string(stream.width) + ", but must be at least 0");
  }
  balancing::check_cap(stream.max_load.value_or(stream.width), stream.width);
  if (stream.locality > 0 && stream.length < 1) {
    throw std::invalid_argument("locality needs the length of the sequence");
  }
  return options;
}

void check_prompt(const Scores& scores, const PatternView& mask, std::int64_t width) {
  check_pattern(mask, "mask");
  if (mask.cols != mask.rows || scores.rows() != mask.rows || scores.cols() != mask.rows) {
    throw std::invalid_argument("a prompt's mask and scores must be square, and of one size");
  }
  if (!rows_ascend(mask)) throw std::invalid_argument("the keys of each row must ascend");
  for (Index i = 0; i < mask.rows; ++i) {
    const auto keys = mask.row(i);
    if (keys.empty() || (keys.back() <= i && std::ssize(keys) <= width)) continue;
    throw std::invalid_argument("row " + to_string(i) + " of the mask has a later key, or more " +
                                "keys than the width, " + to_string(width));
  }
}

}  // namespace

struct CausalStream::State {
  explicit State(const StreamOptions& options)
      : rule(checked(options),
             options.locality / static_cast<double>(std::max<Offset>(options.length, 1))),
        token{std::min(options.width, balancing::kLargestCount)} {
    token.cap = options.max_load.value_or(2 * token.width);
  }

  template <class Real>
  std::span<const Index> choose(std::span<const Real> row) {
    const Index count = rule.rows() + 1;
    if (std::ssize(row) < count) {
      throw std::invalid_argument("token " + to_string(count - 1) + " needs " + to_string(count) +
                                  " scores, but has " + to_string(row.size()));
    }
    const Scores one(MatrixView{row.data(), 1, count, count});
    return rule.choose(*linalg::make_source(one, linalg::Team()), {row.data(), nullptr, count},
                       token);
  }

  template <class Real>
  std::span<const Index> push(std::span<const Real> row) {
    if (rule.rows() > 0 && depth > 0) {
      throw std::invalid_argument(
          "this stream has taken queries and keys, so it cannot take scores");
    }
    depth = 0;
    return choose(row);
  }

  template <class Real>
  std::span<const Index> push(std::span<const Real> query, std::span<const Real> key) {
    const Index i = rule.rows();
    if (i == 0) depth = std::ssize(key);
    if (i > 0 && depth == 0) {
      throw std::invalid_argument("this stream has taken scores, so it lacks the earlier keys");
    }
    if (depth == 0 || std::ssize(query) != depth || std::ssize(key) != depth) {
      throw std::invalid_argument("the query has " + to_string(query.size()) +
                                  " coordinates and the key " + to_string(key.size()) +
                                  ", but both need " + to_string(std::max<Offset>(depth, 1)));
    }
    const auto finite = [](Real value) { return std::isfinite(value); };
    if (!std::ranges::all_of(query, finite) || !std::ranges::all_of(key, finite)) {
      throw std::invalid_argument("the query or key of token " + to_string(i) + " is not finite");
    }
    keys.resize(i * depth);
    keys.insert(keys.end(), key.begin(), key.end());
    scores.resize(i + 1);
    linalg::exact_products({{query.data(), 1, depth, depth}, {keys.data(), i + 1, depth, depth}}, 0,
                           indices(0, i + 1), scores.data());
    return choose<double>(scores);
  }

  balancing::CausalRule rule;
  balancing::Token token;
  Offset depth = 0;  ///< Of the keys, or 0 if scores are pushed.
  std::vector<double> keys;
  std::vector<double> scores;
};

CausalStream::CausalStream(const StreamOptions& options)
    : state_(std::make_unique<State>(options)) {}
CausalStream::CausalStream(const CausalStream& other)
    : state_(std::make_unique<State>(*other.state_)) {}
CausalStream::CausalStream(CausalStream&& other) noexcept = default;
CausalStream& CausalStream::operator=(CausalStream&& other) noexcept = default;
CausalStream::~CausalStream() = default;

std::span<const Index> CausalStream::push(std::span<const float> scores) {
  return state_->push(scores);
}
std::span<const Index> CausalStream::push(std::span<const double> scores) {
  return state_->push(scores);
}

std::span<const Index> CausalStream::push(std::span<const float> query,
                                          std::span<const float> key) {
  return state_->push(query, key);
}

std::span<const Index> CausalStream::push(std::span<const double> query,
                                          std::span<const double> key) {
  return state_->push(query, key);
}

void CausalStream::resume(const Scores& scores, const PatternView& mask) {
  if (size() > 0) throw std::invalid_argument("only an empty stream can resume after a prompt");
  check_prompt(scores, mask, state_->token.width);
  state_->rule.retrace(*linalg::make_source(scores, linalg::Team()), mask, state_->token);
  state_->depth = 0;
}

Index CausalStream::size() const { return state_->rule.rows(); }
std::span<const Index> CausalStream::loads() const { return state_->rule.loads(); }

}  // namespace maskopt
