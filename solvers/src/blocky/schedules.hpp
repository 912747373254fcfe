// The ways to schedule a product, and the rewriting that they share.
#pragma once

#include "blocky/mask.hpp"
#include "maskopt/linalg/schedule.hpp"

namespace maskopt::blocky {

using linalg::Schedule;

struct Compiled {
  Schedule schedule;
  ProductMethod method = ProductMethod::csr;
};

/// The cheapest of the schedules below and CSR.
Compiled compile(const Forms& mask, const Team& team);

/// Each run is a suffix sum up to a pivot plus a prefix sum from it, which other runs share.
Schedule interval_sums(const Runs& mask, const Team& team);

/// Makes a sum of the inputs that most steps have in common, until no two steps share two.
Schedule merge_pairs(const Schedule& schedule, const Team& team);

/// Shortens to two inputs each step that is the sum of two others, or of a column and another.
Schedule resplit(const Schedule& schedule, const Team& team);

/// Tabulates the subset sums of each few columns, so that a row reads one entry of each table.
Schedule table_sums(const PatternView& mask, const Team& team);

/// The schedule of the transposed matrix: the same sums with every arrow turned round.
Schedule reversed(const Schedule& schedule, const Team& team);

/// Drops steps that only copy. The others keep their order.
Schedule without_copies(const Schedule& schedule, const Team& team);

/// Puts each sum just before its first use, and dissolves those that save no read. The steps may
/// come in any order. A sum of two inputs goes if it has at most `pair_uses` readers.
Schedule tidied(const Schedule& schedule, const Team& team, Index pair_uses = 2);

}  // namespace maskopt::blocky
