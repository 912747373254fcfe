#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <tuple>
#include <utility>

#include "blocky/terms.hpp"

namespace maskopt::blocky {
namespace {

/// Segments from `begin` up to `end`, and the rows that have them as one piece.
struct Block {
  Index begin;
  Index end;
  std::span<const Index> rows;
};

/// The runs of a mask, cut into aligned blocks of 2ᵏ segments.
///
/// With `mirrored`, blocks are aligned to the last segment. With `apart`, each run's last segment
/// is a piece of its own: a run of 2ᵏ − 1 segments has exactly one block of each size wherever it
/// starts, so a window of 2ᵏ takes k + 1 terms.
class Cut {
 public:
  Cut(const Intervals& spans, bool mirrored, bool apart, Pacer& pace)
      : cols_(spans.cols), mirrored_(mirrored) {
    // Pieces that were set apart are a tier of their own, after those of 1 segment.
    Offset blocks = 0;
    for (int tier = kTiers - 1; tier >= 0; --tier) {
      first_block_[tier] = blocks;
      blocks += cols_ >> level_of(tier);
    }
    start_.resize(blocks + 2);
    for_each_piece(spans, apart, pace, [&](Offset block, Index /*row*/) { ++start_[block + 2]; });
    std::partial_sum(start_.begin(), start_.end(), start_.begin());
    require_memory(kBytesPerPiece * static_cast<double>(start_.back()), "the search for terms");
    rows_.resize(start_.back());
    for_each_piece(spans, apart, pace,
                   [&](Offset block, Index row) { rows_[start_[block + 1]++] = row; });
  }

  /// Those that some row has, largest first. They borrow from the cut.
  [[nodiscard]] std::vector<Block> blocks() const {
    std::vector<Block> found;
    for (int tier = kTiers - 1; tier >= 0; --tier) {
      const int level = level_of(tier);
      const Index count = cols_ >> level;
      const Index offset = mirrored_ ? cols_ - (count << level) : 0;
      for (Index k = 0; k < count; ++k) {
        const Offset* range = &start_[first_block_[tier] + k];
        if (range[0] == range[1]) continue;
        found.push_back({offset + (k << level),
                         offset + ((k + 1) << level),
                         {rows_.data() + range[0], rows_.data() + range[1]}});
      }
    }
    return found;
  }

 private:
  static constexpr int kTiers = std::bit_width(unsigned{kLargestPlanSide}) + 1;
  // A piece is listed here, in the terms made from it, and in the best terms so far.
  static constexpr double kBytesPerPiece = 6 * sizeof(Index);

  static int level_of(int tier) { return std::max(tier - 1, 0); }

  template <class Visit>
  void for_each_piece(const Intervals& spans, bool apart, Pacer& pace, const Visit& visit) const {
    for (Index i = 0; i < spans.rows; ++i) {
      const auto piece = [&](int tier, Index at) {
        const int level = level_of(tier);
        visit(first_block_[tier] + (mirrored_ ? (cols_ >> level) - 1 - (at >> level) : at >> level),
              i);
      };
      for (Offset k = spans.row_start[i]; k < spans.row_start[i + 1]; ++k) {
        pace(kTiers);
        Index at = mirrored_ ? cols_ - spans.ends[k] : spans.begins[k];
        Index end = mirrored_ ? cols_ - spans.begins[k] : spans.ends[k];
        if (apart) piece(0, --end);
        while (at < end) {
          const auto fitting = std::bit_floor(static_cast<unsigned>(end - at));
          const int level = std::countr_zero(fitting | static_cast<unsigned>(at));
          piece(level + 1, at);
          at += 1 << level;
        }
      }
    }
  }

  Index cols_;
  bool mirrored_;
  std::array<Offset, kTiers> first_block_{};
  /// Block b has the rows from start_[b] up to start_[b + 1].
  std::vector<Offset> start_;
  std::vector<Index> rows_;
};

std::optional<Fit> pack(const Runs& mask, std::vector<Block> waiting, const TermLimits& limits,
                        Pacer& pace) {
  Fit fit;
  fit.errors.push_back(mask.entries());
  BlockTerms& terms = fit.terms;
  terms.row_sides.cols = mask.spans.rows;
  terms.col_sides.cols = mask.segments.cols;
  const auto columns = [&](Block block) { return mask.columns(block.begin, block.end); };
  std::vector<Index> row_term(mask.spans.rows, -1);
  std::vector<Index> segment_term(mask.spans.cols, -1);
  while (terms.count() < limits.max_terms) {
    const Index term = terms.count();
    Offset error = fit.errors.back();
    std::vector<Block> rest;
    for (const Block block : waiting) {
      const auto segments = std::span(segment_term).first(block.end).subspan(block.begin);
      const Offset area = std::ssize(block.rows) * std::ssize(columns(block));
      pace(std::ssize(block.rows) + std::ssize(segments));
      if (static_cast<double>(area) <= limits.penalty ||
          std::ranges::any_of(block.rows, [&](Index i) { return row_term[i] == term; }) ||
          std::ranges::find(segments, term) != segments.end()) {
        rest.push_back(block);
        continue;
      }
      std::ranges::fill(segments, term);
      for (const Index i : block.rows) {
        row_term[i] = term;
        terms.row_sides.columns.push_back(i);
      }
      std::ranges::copy(columns(block), std::back_inserter(terms.col_sides.columns));
      end_row(terms.row_sides);
      end_row(terms.col_sides);
      error -= area;
    }
    if (rest.size() == waiting.size()) break;
    waiting = std::move(rest);
    terms.signs.push_back(1);
    terms.term_start.push_back(terms.rectangles());
    fit.errors.push_back(error);
  }
  if (fit.errors.back() > kMostEntries) return std::nullopt;
  reserve_residual(terms, fit.errors.back());
  for (const Block block : waiting) {
    for (const Index i : block.rows) {
      pace(std::ssize(columns(block)));
      std::ranges::copy(columns(block), std::back_inserter(terms.residual_cols));
      terms.residual_rows.resize(terms.residual_cols.size(), i);
    }
  }
  terms.residual_values.assign(terms.residual_cols.size(), 1);
  fit.leftovers = fit.errors;
  return fit;
}

}  // namespace

std::optional<Fit> halving_terms(const Runs& mask, const TermLimits& limits, const Team& team) {
  const auto rank = [&](const Fit& fit) {
    return std::tuple(fit.objective(limits.penalty), fit.terms.count(), stored_numbers(fit.terms));
  };
  Pacer pace(team);
  std::optional<Fit> best;
  for (const bool mirrored : {false, true}) {
    for (const bool apart : {false, true}) {
      const Cut cut(mask.spans, mirrored, apart, pace);
      std::optional<Fit> fit = pack(mask, cut.blocks(), limits, pace);
      if (fit && (!best || rank(*fit) < rank(*best))) best = std::move(fit);
    }
  }
  return best;
}

}  // namespace maskopt::blocky
