#include "maskopt/linalg/transpose.hpp"

namespace maskopt::linalg {
namespace {

// So many rows are transposed together, so that whole cache lines are written.
constexpr Index kTileRows = 16;

template <class Real>
using Rows = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class Tile, class Out>
void turn(const Tile& tile, Out out) {
  // Eigen turns a square of this side within the vector registers that every processor has.
  constexpr int kSide = 16 / sizeof(typename Tile::Scalar);
  using Square = Eigen::Matrix<typename Tile::Scalar, kSide, kSide, Eigen::RowMajor>;
  const Eigen::Index rows = tile.rows() / kSide * kSide;
  const Eigen::Index cols = tile.cols() / kSide * kSide;
  for (Eigen::Index j = 0; j < cols; j += kSide) {
    for (Eigen::Index i = 0; i < rows; i += kSide) {
      Square square = tile.template block<kSide, kSide>(i, j);
      square.transposeInPlace();
      out.template block<kSide, kSide>(j, i) = square;
    }
  }
  out.rightCols(tile.rows() - rows) = tile.bottomRows(tile.rows() - rows).transpose();
  out.bottomRows(tile.cols() - cols) = tile.rightCols(tile.cols() - cols).transpose();
}

}  // namespace

template <class Real>
void copy_transposed(const Source& source, Real* out, Offset stride, const Team& team) {
  Eigen::Map<Rows<Real>, 0, Eigen::OuterStride<>> copy(out, source.cols(), source.rows(),
                                                       Eigen::OuterStride<>(stride));
  const Blocks tiles =
      Blocks::split((source.rows() + kTileRows - 1) / kTileRows, source.pairs(), 0);
  team.run(tiles.count, [&](int b) {
    // The padding keeps the rows from competing for the same sets of the cache.
    Rows<Real> tile(std::min(kTileRows, source.rows()), source.cols() + kTileRows);
    const Index end = std::min(source.rows(), tiles.end(b) * kTileRows);
    source.visit_range(tiles.begin(b) * kTileRows, end, [&](Index i, const Row& row) {
      const Index count = i % kTileRows + 1;
      std::copy_n(std::get<const Real*>(row.values), row.length, &tile(count - 1, 0));
      if (count < kTileRows && i + 1 < end) return;
      turn(tile.topLeftCorner(count, source.cols()), copy.middleCols(i + 1 - count, count));
      team.poll();
    });
  });
}

template void copy_transposed(const Source&, float*, Offset, const Team&);
template void copy_transposed(const Source&, double*, Offset, const Team&);

}  // namespace maskopt::linalg
