#pragma once

#include <memory>

#include "maskopt/linalg/source.hpp"
#include "maskopt/solvers/transport.hpp"

namespace maskopt::transporting {

/// Serves minus the distances: at the pairs of the `allowed` list if there is one, or else at all.
std::unique_ptr<linalg::Source> point_source(const Points& points, const linalg::Team& team);

}  // namespace maskopt::transporting
