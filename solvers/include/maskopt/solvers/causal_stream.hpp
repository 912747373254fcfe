// The causal rule of `balance`, one token at a time, as a decoder needs it. It gives the same rows
// as `balance` with `causal` gives for the whole sequence.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/linalg/scores.hpp"

namespace maskopt {

/// These mean what they do in BalanceOptions.
struct StreamOptions {
  std::int64_t width = 0;
  /// By default twice the width.
  std::optional<std::int64_t> max_load;
  double locality = 0;
  /// The length of the whole sequence, by which `locality` is divided. Needed only with that.
  std::int64_t length = 0;
  std::optional<std::int64_t> window;
  std::int64_t global_keys = 0;
};

/// A push returns the new row's keys in ascending order, valid until the next one. For malformed
/// input it throws std::invalid_argument and leaves the stream as it was.
class CausalStream {
 public:
  explicit CausalStream(const StreamOptions& options);
  /// A copy goes on from the same tokens, as a beam does.
  CausalStream(const CausalStream& other);
  CausalStream& operator=(const CausalStream& other) { return *this = CausalStream(other); }
  CausalStream(CausalStream&& other) noexcept;
  CausalStream& operator=(CausalStream&& other) noexcept;
  ~CausalStream();

  /// Takes the new query's scores for the keys so far and for its own. Any further are ignored.
  std::span<const Index> push(std::span<const float> scores);
  std::span<const Index> push(std::span<const double> scores);
  /// Takes the new token's query and key, and keeps the key. A stream takes one form or the other.
  std::span<const Index> push(std::span<const float> query, std::span<const float> key);
  std::span<const Index> push(std::span<const double> query, std::span<const double> key);

  /// Starts an empty stream after a prompt, for which `balance` with the same options gave `mask`.
  /// It reads few of the scores, so it is many times quicker than pushes. Scores must follow.
  void resume(const Scores& scores, const PatternView& mask);

  /// How many tokens have been pushed, and the load of each one's key.
  [[nodiscard]] Index size() const;
  [[nodiscard]] std::span<const Index> loads() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace maskopt
