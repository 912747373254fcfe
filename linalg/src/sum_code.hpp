// A schedule as code for the kernels: in an order that suits the processor, and cut up for threads.
#pragma once

#include <cstdint>
#include <vector>

#include "maskopt/linalg/memo.hpp"
#include "maskopt/linalg/schedule.hpp"
#include "sum_attention_code.hpp"

namespace maskopt::linalg {

/// Steps that a kernel takes side by side on short rows, to hide the latency of an addition.
constexpr int kBundle = 4;
/// Steps of a diagonal run, whose outputs then fill a cache line even at one number a row.
constexpr Index kShortestDiagonal = 16;

/// Consecutive steps of one shape. The code of each is its value rows, the slots that it reads,
/// the slot that keeps its sum, and its output row.
struct SumRun {
  Index count = 0;
  Index values = 0;
  Index slots = 0;
  bool is_kept = false;     ///< Or else the word for its slot means nothing.
  bool is_written = false;  ///< Or else that for its row does.
  /// Whether a step may read one of the kBundle − 1 before it.
  bool is_chained = false;
  /// Whether each step only adds values into an output, all one row on from the step before.
  bool is_diagonal = false;
  /// Whether enough work lies behind to ask for a stop.
  bool polls = false;

  [[nodiscard]] Offset words() const { return values + slots + 2; }
};

/// The code for some of the outputs, with every sum that they need.
struct SumPart {
  std::vector<SumRun> runs;
  std::vector<Index> code;
  Index slots = 0;
  Offset value_reads = 0;
};

/// How to cut up and order the steps. No bit of a result depends on it.
struct SumLayout {
  /// The most parts that are of use.
  Offset parts = 1;
  /// Whether threads could share the work by columns instead, if parts would repeat much of it.
  bool can_split_rows = false;
  /// Irregular steps are sorted by shape in windows of this many, so that branches are predicted.
  Offset window = 0;

  auto operator<=>(const SumLayout&) const = default;
};

/// Every row of the schedule must have a step, and each step's values must come before its sums.
std::vector<SumPart> lay_out(const Schedule& schedule, const SumLayout& layout, const Team& team);

/// Every member may be called from several threads.
class SumCode {
 public:
  SumCode(Schedule schedule, const Team& team);

  /// Parts that need nothing from one another.
  [[nodiscard]] const std::vector<SumPart>& parts(const SumLayout& layout, const Team& team) const {
    return parts_.get(layout, [&] { return lay_out(schedule_, layout, team); });
  }
  [[nodiscard]] const AttentionCode& attention(Index chunk, const Team& team) const {
    return attention_.get(chunk, [&] { return compile_attention(schedule_, chunk, team); });
  }

  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] Offset work() const { return schedule_.reads() + schedule_.steps(); }
  /// Whether float32 values must be summed in float64.
  [[nodiscard]] bool is_deep() const { return is_deep_; }
  [[nodiscard]] const std::vector<double>& row_sums() const { return row_sums_; }

 private:
  /// Every row has a step, and a step's inputs are in the order in which they are added.
  Schedule schedule_;
  bool is_deep_ = false;
  std::vector<double> row_sums_;
  Memo<SumLayout, std::vector<SumPart>> parts_;
  Memo<Index, AttentionCode> attention_;
};

constexpr Offset kLineBytes = 64;

inline bool is_aligned(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % kLineBytes == 0;
}

inline Offset divide_up(Offset count, Offset by) { return (count + by - 1) / by; }

}  // namespace maskopt::linalg
