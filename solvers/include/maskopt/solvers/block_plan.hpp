// A binary mask as signed terms of disjoint rectangles, with a schedule for multiplying by it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/linalg/schedule.hpp"

namespace maskopt {

/// The most rows or columns of a plan.
constexpr Index kLargestPlanSide = 1 << 26;

/// mask = Σ signs[t] × (the rectangles of term t) + residual.
struct BlockTerms {
  /// Row r of each lists the rows, or the columns, of rectangle r. Their `cols` are the mask's
  /// numbers of rows and of columns. The rectangles of one term share no row and no column.
  Pattern row_sides;
  Pattern col_sides;
  std::vector<Index> signs;
  /// Term t is the rectangles from term_start[t] up to term_start[t + 1].
  std::vector<Offset> term_start{0};
  std::vector<Index> residual_rows;
  std::vector<Index> residual_cols;
  std::vector<Index> residual_values;

  [[nodiscard]] Index rows() const { return row_sides.cols; }
  [[nodiscard]] Index cols() const { return col_sides.cols; }
  [[nodiscard]] Index count() const { return static_cast<Index>(signs.size()); }
  [[nodiscard]] Index rectangles() const { return row_sides.rows; }
  [[nodiscard]] Offset residual_entries() const { return std::ssize(residual_values); }
};

/// What some leading terms cost without the residual or the schedule.
struct TermCost {
  /// Of one product, in which each rectangle sums its columns and adds that to its rows.
  Offset row_reads = 0;
  /// At four bytes a number.
  Offset bytes = 0;
};

TermCost cost_of(const BlockTerms& terms, Index count);

/// How a product is computed. The numbers are those of saved plans.
enum class ProductMethod {
  csr = 0,     ///< No sum is worth sharing, so each row adds up its own entries.
  dense = 1,   ///< No structure, but many entries: rows look up sums of a few columns at a time.
  shared = 2,  ///< Sums that follow the structure of the mask.
};

std::string_view to_string(ProductMethod method);

/// A plan as it is saved: lists of integers by name.
using PlanMembers = std::map<std::string, std::vector<std::int64_t>>;

/// Immutable, cheap to copy, and safe to use from several threads.
class BlockPlan {
 public:
  /// The plan of a 0 × 0 mask.
  BlockPlan();
  /// Throws std::invalid_argument unless both are well formed and describe the same matrix.
  BlockPlan(BlockTerms terms, linalg::Schedule schedule, ProductMethod method);

  /// Checks as the constructor does. If the members hold no schedule, or one in a later format,
  /// one is compiled from the terms, which takes as long as `decompose` and polls the team.
  static BlockPlan from_members(const PlanMembers& members,
                                const linalg::Team& team = linalg::Team());
  /// Every name that from_members reads.
  static std::vector<std::string> member_names();
  [[nodiscard]] PlanMembers members() const;

  [[nodiscard]] Index rows() const { return terms().rows(); }
  [[nodiscard]] Index cols() const { return terms().cols(); }
  [[nodiscard]] const BlockTerms& terms() const;
  [[nodiscard]] const linalg::Schedule& schedule() const;
  [[nodiscard]] ProductMethod method() const;
  /// How many rows of values or of shared sums one product reads. CSR reads one for each entry.
  [[nodiscard]] Offset row_reads() const { return schedule().reads(); }
  /// The terms, the residual and the schedule as they are saved, at four bytes a number.
  [[nodiscard]] Offset bytes() const;

  /// The Frobenius norm of the residual.
  [[nodiscard]] double mask_error() const;

  /// The whole mask, or else the rectangles of the terms with one sign.
  enum class Part { whole, positive, negative };
  /// Compiled on first use.
  [[nodiscard]] const linalg::SumProgram& program(Part part, bool transposed,
                                                  const linalg::Team& team) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Adds up the terms and the residual, entry by entry. Throws std::invalid_argument, which names
/// the entry, if the sum is anywhere other than 0 or 1.
Pattern to_mask(const BlockPlan& plan);

}  // namespace maskopt
