#pragma once

#include "maskopt/linalg/source.hpp"

namespace maskopt::linalg {

/// Writes column j of a source at `out + j × stride`. Its rows must hold every column, as `Real`.
template <class Real>
void copy_transposed(const Source& source, Real* out, Offset stride, const Team& team);

}  // namespace maskopt::linalg
