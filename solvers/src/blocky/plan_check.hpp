// What makes a plan valid. Each function throws std::invalid_argument, which says what is wrong.
#pragma once

#include "maskopt/solvers/block_plan.hpp"

namespace maskopt::blocky {

/// Every index is in range, every sign is ±1, and a term's rectangles share no row or column.
void check_terms(const BlockTerms& terms);

/// Checked terms and a schedule give the same product with a pseudo-random vector, modulo a prime
/// of 61 bits. This takes time in proportion to the plan's size, not the mask's.
void check_agreement(const BlockTerms& terms, const linalg::Schedule& schedule);

/// The sum of checked terms and their residual, which must hold only 0 and 1.
Pattern add_up(const BlockTerms& terms, const linalg::Team& team);

}  // namespace maskopt::blocky
