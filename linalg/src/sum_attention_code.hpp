// A schedule as code for linear attention, out[i] = Σⱼ A[i][j] (q[i] · k[j]) v[j].
//
// Weighing one entry costs features + width. A state, which is the sum of k[j] v[j]ᵀ over a set of
// columns, costs features × width to use, however large the set. So the schedule's large and much
// read sums become states, and the others are dissolved into entries. Under a causal mask that
// gives the usual chunks: entries within each, and a running state between them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "maskopt/linalg/schedule.hpp"

namespace maskopt::linalg {

/// Rows whose sums are held in registers at once.
constexpr int kStrip = 6;
/// Keys to a tile: a bit for each in a word.
constexpr Index kTileKeys = 64;

/// Some rows, and all that is added to them.
struct AttentionBlock {
  /// Well-filled entries of the rows from `first_row` on, which are weighed by a matrix product.
  struct Tile {
    Index first_key;
    Index first_row;  ///< A position in `rows`.
    std::array<std::uint64_t, kStrip> bits;
  };
  /// Up to kStrip rows that use one state.
  struct Use {
    Index state;
    Index count;
    std::array<Index, kStrip> rows;
  };

  std::vector<Index> rows;
  /// For each of those, the entries that are weighed one by one.
  Pattern listed;
  std::vector<Tile> tiles;
  std::vector<Use> uses;
};

struct AttentionCode {
  /// The columns of each leaf: a short sum of outer products.
  Pattern leaves;
  Index states = 0;
  /// Adds up leaves to states.
  SumProgram sums{Schedule()};
  std::vector<AttentionBlock> blocks;
  bool has_tiles = false;
  Offset listed = 0;
};

/// A state must save each row that uses it `chunk` entries. Every row must have a step.
AttentionCode compile_attention(const Schedule& schedule, Index chunk, const Team& team);

}  // namespace maskopt::linalg
