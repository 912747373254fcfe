#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "maskopt/graph/pattern.hpp"

namespace maskopt::graph {

/// Rows whose supply exceeds the demand of all their neighbours by as much as any set's does.
struct HallSet {
  std::int64_t shortfall = 0;
  std::vector<Index> rows;
  std::vector<Index> columns;  ///< The neighbours.
};

/// By a maximum flow over edges of unlimited capacity. The total supply must be below 2⁶².
HallSet hall_set(const PatternView& pattern, std::span<const std::int64_t> supply,
                 std::span<const std::int64_t> demand);

}  // namespace maskopt::graph
