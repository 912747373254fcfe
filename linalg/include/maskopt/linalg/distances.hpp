// The distances from one point to many, in SIMD.
#pragma once

#include <span>

#include "maskopt/graph/pattern.hpp"

namespace maskopt {

enum class Metric { sqeuclidean, euclidean, cityblock };

}  // namespace maskopt

namespace maskopt::linalg {

/// Points come in packs of this many, which hold one coordinate of all their points after another.
constexpr Index kPackedPoints = 32;

/// Writes minus the distance to each point of the packs.
void negated_distances(std::span<const double> point, std::span<const double> packs, Metric metric,
                       double* out);

}  // namespace maskopt::linalg
