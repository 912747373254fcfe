#include "maskopt/linalg/transpose.hpp"

namespace maskopt::linalg {

template <class Real>
void copy_transposed(const Source& source, Real* out, Offset stride, const Team& team) {
  // So many rows are transposed together, so that whole cache lines are written.
  constexpr Index kTileRows = 16;
  using Dense = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Eigen::Map<Dense, 0, Eigen::OuterStride<>> copy(out, source.cols(), source.rows(),
                                                  Eigen::OuterStride<>(stride));
  team.run((source.rows() + kTileRows - 1) / kTileRows, [&](int number) {
    const Index first = number * kTileRows;
    const Index count = std::min(kTileRows, source.rows() - first);
    Dense tile(count, source.cols());
    source.visit_range(first, first + count, [&](Index i, const Row& row) {
      std::copy_n(std::get<const Real*>(row.values), row.length, &tile(i - first, 0));
    });
    copy.middleCols(first, count) = tile.transpose();
  });
}

template void copy_transposed(const Source&, float*, Offset, const Team&);
template void copy_transposed(const Source&, double*, Offset, const Team&);

}  // namespace maskopt::linalg
