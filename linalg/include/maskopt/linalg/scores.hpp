#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <variant>

#include "maskopt/graph/pattern.hpp"

namespace maskopt {

/// The first of a run of float32 or float64 numbers.
using Numbers = std::variant<const float*, const double*>;

/// A borrowed row-major matrix whose rows start `stride` elements apart.
struct MatrixView {
  Numbers data;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t stride = 0;
};

/// A number for each pair of a query (row) and a key (column); -inf forbids the pair.
///
/// It borrows what it is given, so that must outlive it. Only an Eigen argument that is not
/// row-major float or double storage, and an edge list, are copied.
class Scores {
 public:
  /// Scores q·k/√d, accumulated in float64 and computed a tile at a time.
  struct Factors {
    MatrixView queries;
    MatrixView keys;
  };
  /// Candidates in any order within a row. An absent pair is forbidden; a repeated one is an error.
  struct Sparse {
    PatternView pattern;
    Numbers values;
  };
  using Storage = std::variant<MatrixView, Factors, Sparse>;
  /// Every pair; rows × cols bytes by rows, zero forbidding; or a list, in which pairs may repeat.
  using Allowed = std::variant<std::monostate, std::span<const std::uint8_t>, PatternView>;

  /// Throws std::invalid_argument if the shapes or indices are inconsistent.
  explicit Scores(Storage storage);

  template <class Derived>
  Scores(const Eigen::DenseBase<Derived>& matrix) {  // NOLINT(google-explicit-constructor)
    assign(borrow(matrix, owned_[0]));
  }

  template <class Derived>
  Scores(const Eigen::SparseMatrixBase<Derived>& matrix) {  // NOLINT(google-explicit-constructor)
    const Eigen::SparseMatrix<double, Eigen::RowMajor, Index> rows = matrix.template cast<double>();
    Pattern pattern{static_cast<Index>(rows.rows()),
                    static_cast<Index>(rows.cols()),
                    {rows.outerIndexPtr(), rows.outerIndexPtr() + rows.rows() + 1},
                    {rows.innerIndexPtr(), rows.innerIndexPtr() + rows.nonZeros()}};
    adopt(std::move(pattern), {rows.valuePtr(), rows.valuePtr() + rows.nonZeros()});
  }

  template <class Queries, class Keys>
  static Scores from_factors(const Eigen::DenseBase<Queries>& queries,
                             const Eigen::DenseBase<Keys>& keys) {
    Scores scores;
    scores.assign(Factors{borrow(queries, scores.owned_[0]), borrow(keys, scores.owned_[1])});
    return scores;
  }

  /// Scores that own compressed rows of candidates.
  static Scores from_rows(Pattern pattern, std::vector<double> values);

  /// Sparse scores from three parallel lists in any order.
  static Scores from_edges(Index rows, Index cols, std::span<const Index> row,
                           std::span<const Index> column, std::span<const double> value);

  /// The same scores with every pair outside `allowed` forbidden, whatever number it holds.
  [[nodiscard]] Scores restricted_to(Allowed allowed) const;

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] const Allowed& allowed() const { return allowed_; }

 private:
  Scores() = default;
  void assign(Storage storage);
  void adopt(Pattern pattern, std::vector<double> values);

  template <class Derived>
  static MatrixView borrow(const Eigen::DenseBase<Derived>& base,
                           std::shared_ptr<const void>& owner) {
    using Given = typename Derived::Scalar;
    using Real = std::conditional_t<std::is_same_v<Given, float>, float, double>;
    const Derived& matrix = base.derived();
    if constexpr (std::is_same_v<Given, Real> && Derived::IsRowMajor &&
                  (Derived::Flags & Eigen::DirectAccessBit) != 0) {
      if (matrix.innerStride() == 1) {
        return {static_cast<const Real*>(matrix.data()), matrix.rows(), matrix.cols(),
                matrix.outerStride()};
      }
    }
    // Eigen's aligned allocator differs with the compiler's flags, which a caller's may not match.
    using Copy =
        Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor | Eigen::DontAlign>;
    auto copy = std::make_shared<const Copy>(matrix.template cast<Real>());
    owner = copy;
    return {copy->data(), copy->rows(), copy->cols(), copy->cols()};
  }

  Storage storage_;
  Allowed allowed_;
  Index rows_ = 0;
  Index cols_ = 0;
  std::array<std::shared_ptr<const void>, 2> owned_;
};

}  // namespace maskopt
