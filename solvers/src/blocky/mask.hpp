// The forms of a mask that the searches work on.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "maskopt/graph/memory.hpp"
#include "maskopt/linalg/pacer.hpp"
#include "maskopt/solvers/decompose.hpp"

namespace maskopt::blocky {

using linalg::Pacer;
using linalg::Team;

/// The most entries that are ever listed one by one, unless the caller listed them.
constexpr Offset kMostEntries = Offset{1} << 27;

inline void end_row(Pattern& pattern) {
  pattern.row_start.push_back(pattern.edges());
  ++pattern.rows;
}

Pattern transposed(const PatternView& pattern, const Team& team);

/// Row g lists the positions whose label is g. The label -1 is left out.
Pattern group_by_label(std::span<const Index> labels, Index groups);

/// A mask whose rows are sorted, separate runs of segments. A segment is a set of columns that no
/// run divides.
struct Runs {
  Intervals spans;
  Pattern segments;

  [[nodiscard]] Offset count() const { return std::ssize(spans.begins); }
  [[nodiscard]] Offset entries() const;
  /// The columns of the segments from `begin` up to `end`.
  [[nodiscard]] std::span<const Index> columns(Index begin, Index end) const {
    const Index* first = segments.columns.data();
    return {first + segments.row_start[begin], first + segments.row_start[end]};
  }
};

/// These check their input, and keep the columns in order.
Runs to_runs(const PatternView& mask, const Team& team);
Runs to_runs(const Intervals& mask, const Team& team);

/// Throws std::invalid_argument for a side past the limit, and NotEnoughMemory unless the lists
/// with a place for each row or column fit.
void check_sides(Index rows, Index cols);

/// The mask with equal rows and equal columns merged, and empty ones left out.
struct Twins {
  Pattern core;
  /// The rows and the columns of the mask that each row and column of the core stands for.
  Pattern row_members;
  Pattern col_members;
};

Twins merge_twins(const Runs& mask, const Team& team);

/// The mask in an order of the columns that makes its runs few and long, if one is found.
std::optional<Runs> reorder_columns(const Twins& twins, const Team& team);

/// A mask in each form that is worth searching.
struct Forms {
  Runs given;
  std::optional<Twins> twins;
  std::optional<Runs> reordered;

  Forms(Runs mask, const Team& team);
  /// The orders in which rows are few enough runs for the methods that work on intervals.
  [[nodiscard]] std::vector<const Runs*> interval_orders() const;
};

}  // namespace maskopt::blocky
