#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "blocky/terms.hpp"

namespace maskopt::blocky {
namespace {

/// Segments from `begin` up to `end`, in one row.
struct Piece {
  Index rank;  ///< Larger blocks come first, and pieces that were set apart last.
  Index begin;
  Index end;
  Index row;

  auto operator<=>(const Piece&) const = default;
};
using Block = std::span<const Piece>;

/// With `mirrored`, blocks are aligned to the last segment. With `apart`, each run's last segment
/// is a piece of its own: a run of 2ᵏ − 1 segments has exactly one block of each size wherever it
/// starts, so a window of 2ᵏ takes k + 1 terms.
std::vector<Piece> cut(const Intervals& spans, bool mirrored, bool apart) {
  std::vector<Piece> pieces;
  for (Index i = 0; i < spans.rows; ++i) {
    const auto add = [&](Index rank, Index begin, Index end) {
      pieces.push_back(mirrored ? Piece{rank, spans.cols - end, spans.cols - begin, i}
                                : Piece{rank, begin, end, i});
    };
    for (Offset k = spans.row_start[i]; k < spans.row_start[i + 1]; ++k) {
      Index at = mirrored ? spans.cols - spans.ends[k] : spans.begins[k];
      Index end = mirrored ? spans.cols - spans.begins[k] : spans.ends[k];
      if (apart) {
        add(0, end - 1, end);
        --end;
      }
      while (at < end) {
        auto size = static_cast<Index>(std::bit_floor(static_cast<unsigned>(end - at)));
        if (at > 0) size = std::min(size, at & -at);
        add(-size, at, at + size);
        at += size;
      }
    }
  }
  std::ranges::sort(pieces);
  return pieces;
}

/// Pieces over the same segments make one rectangle.
std::vector<Block> blocks_of(const std::vector<Piece>& pieces) {
  std::vector<Block> blocks;
  for (auto first = pieces.begin(); first != pieces.end();) {
    const auto last = std::find_if(first, pieces.end(), [&](const Piece& piece) {
      return piece.rank != first->rank || piece.begin != first->begin;
    });
    blocks.emplace_back(first, last);
    first = last;
  }
  return blocks;
}

std::optional<Fit> pack(const Runs& mask, std::vector<Block> waiting, const TermLimits& limits,
                        const linalg::Team& team) {
  Fit fit{{{0, mask.spans.rows}, {0, mask.segments.cols}}, {mask.entries()}};
  BlockTerms& terms = fit.terms;
  const auto columns = [&](Block block) { return mask.columns(block[0].begin, block[0].end); };
  std::vector<Index> row_term(mask.spans.rows, -1);
  std::vector<Index> segment_term(mask.spans.cols, -1);
  while (terms.count() < limits.max_terms) {
    team.poll();
    const Index term = terms.count();
    Offset error = fit.errors.back();
    std::vector<Block> rest;
    for (const Block block : waiting) {
      const auto segments = std::span(segment_term).first(block[0].end).subspan(block[0].begin);
      const Offset area = std::ssize(block) * std::ssize(columns(block));
      if (static_cast<double>(area) <= limits.penalty ||
          std::ranges::any_of(block, [&](const Piece& p) { return row_term[p.row] == term; }) ||
          std::ranges::find(segments, term) != segments.end()) {
        rest.push_back(block);
        continue;
      }
      std::ranges::fill(segments, term);
      for (const Piece& piece : block) {
        row_term[piece.row] = term;
        terms.row_sides.columns.push_back(piece.row);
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
  for (const Block block : waiting) {
    for (const Piece& piece : block) {
      std::ranges::copy(columns(block), std::back_inserter(terms.residual_cols));
      terms.residual_rows.resize(terms.residual_cols.size(), piece.row);
    }
  }
  terms.residual_values.assign(terms.residual_cols.size(), 1);
  fit.leftovers = fit.errors;
  return fit;
}

}  // namespace

std::optional<Fit> halving_terms(const Runs& mask, const TermLimits& limits,
                                 const linalg::Team& team) {
  const auto rank = [](const Fit& fit) {
    return std::tuple(fit.errors.back(), fit.terms.count(), stored_numbers(fit.terms));
  };
  std::optional<Fit> best;
  for (const bool mirrored : {false, true}) {
    for (const bool apart : {false, true}) {
      const std::vector<Piece> pieces = cut(mask.spans, mirrored, apart);
      std::optional<Fit> fit = pack(mask, blocks_of(pieces), limits, team);
      if (fit && (!best || rank(*fit) < rank(*best))) best = std::move(fit);
    }
  }
  return best;
}

}  // namespace maskopt::blocky
