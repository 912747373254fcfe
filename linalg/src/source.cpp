#include "maskopt/linalg/source.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "maskopt/linalg/scan.hpp"
#include "product.hpp"

namespace maskopt::linalg {
namespace {

// A product of Q and K that fits this fixed scratch is computed once instead of once a pass.
constexpr Offset kTileCacheBytes = Offset{17} << 20;

std::vector<Index> range(Index begin, Index end) {
  std::vector<Index> all(end - begin);
  std::iota(all.begin(), all.end(), begin);
  return all;
}

Numbers advance(Numbers first, Offset count) {
  return std::visit([&](const auto* data) { return Numbers{data + count}; }, first);
}

Index longest(std::span<const Offset> start) {
  Offset most = 0;
  for (std::size_t i = 1; i < start.size(); ++i) most = std::max(most, start[i] - start[i - 1]);
  return static_cast<Index>(most);
}

class DenseSource : public Source {
 public:
  explicit DenseSource(const MatrixView& matrix)
      : Source(matrix.rows, matrix.cols, matrix.rows * matrix.cols, matrix.cols), matrix_(matrix) {}

  void visit(std::span<const Index> rows, const RowVisitor& visitor) const override {
    for (const Index i : rows) {
      visitor(i, {advance(matrix_.data, i * matrix_.stride), nullptr, cols()});
    }
  }

 private:
  MatrixView matrix_;
};

/// Borrows compressed rows whose columns ascend.
class SparseSource : public Source {
 public:
  explicit SparseSource(const Scores::Sparse& sparse)
      : Source(sparse.pattern.rows, sparse.pattern.cols, std::ssize(sparse.pattern.columns),
               longest(sparse.pattern.row_start)),
        sparse_(sparse) {}

  void visit(std::span<const Index> rows, const RowVisitor& visitor) const override {
    for (const Index i : rows) {
      const auto columns = sparse_.pattern.row(i);
      visitor(i, {advance(sparse_.values, sparse_.pattern.row_start[i]), columns.data(),
                  static_cast<Index>(columns.size())});
    }
  }

 private:
  Scores::Sparse sparse_;
};

template <class Real>
class BlockSource : public Source {
 public:
  BlockSource(Index cols, std::vector<RowBlock<Real>> blocks, std::vector<Row> rows, Offset pairs,
              Index longest_row)
      : Source(static_cast<Index>(rows.size()), cols, pairs, longest_row),
        blocks_(std::move(blocks)),
        rows_(std::move(rows)) {}

  void visit(std::span<const Index> rows, const RowVisitor& visitor) const override {
    for (const Index i : rows) visitor(i, rows_[i]);
  }

 private:
  std::vector<RowBlock<Real>> blocks_;
  std::vector<Row> rows_;
};

template <class Real>
class ProductSource : public Source {
 public:
  /// `reach` bounds the size of each row's scores.
  ProductSource(const Scores::Factors& factors, std::vector<double> reach, const Team& team)
      : Source(factors.queries.rows, factors.keys.rows, factors.queries.rows * factors.keys.rows,
               factors.keys.rows),
        factors_(factors),
        keys_(factors.keys, range(0, cols())),
        error_(std::move(reach)) {
    // A sum of d products errs by d half-units of its terms' sizes; the exact one errs too.
    const double unit = (std::numeric_limits<Real>::epsilon() + 0x1p-52) / 2;
    for (double& error : error_) error *= static_cast<double>(factors.keys.cols + 4) * unit;
    if (rows() * keys_.stride() * Offset{sizeof(Real)} > kTileCacheBytes) return;
    cache_.resize(rows() * keys_.stride());
    team.run((rows() + kTileRows - 1) / kTileRows, [&](int tile) {
      const Index first = tile * kTileRows;
      keys_.multiply(factors_.queries, range(first, std::min(rows(), first + kTileRows)),
                     cache_.data() + first * keys_.stride());
    });
  }

  void visit(std::span<const Index> rows, const RowVisitor& visitor) const override {
    const auto show = [&](Index i, const Real* values) {
      visitor(i, {values, nullptr, cols(), error_[i]});
    };
    if (!computed()) {
      for (const Index i : rows) show(i, cache_.data() + i * keys_.stride());
      return;
    }
    Buffer<Real> tile(std::min<Offset>(kTileRows, std::ssize(rows)) * keys_.stride());
    while (!rows.empty()) {
      const auto some = rows.first(std::min<std::size_t>(kTileRows, rows.size()));
      keys_.multiply(factors_.queries, some, tile.data());
      for (Offset k = 0; k < std::ssize(some); ++k) show(some[k], &tile[k * keys_.stride()]);
      rows = rows.subspan(some.size());
    }
  }

  void exact(Index i, const Row& /*row*/, std::span<const Index> positions,
             double* out) const override {
    exact_products(factors_, i, positions, out);
  }

  [[nodiscard]] bool computed() const override { return cache_.empty(); }

 private:
  Scores::Factors factors_;
  PackedKeys<Real> keys_;
  std::vector<double> error_;
  Buffer<Real> cache_;
};

/// Puts -inf wherever a dense table of bytes forbids a pair.
class MaskedSource : public Source {
 public:
  MaskedSource(std::unique_ptr<Source> inner, std::span<const std::uint8_t> allowed)
      : Source(inner->rows(), inner->cols(), inner->pairs(), inner->longest_row()),
        inner_(std::move(inner)),
        allowed_(allowed) {}

  void visit(std::span<const Index> rows, const RowVisitor& visitor) const override {
    Buffer<double> scratch(longest_row());
    inner_->visit(rows, [&](Index i, const Row& row) {
      visitor(i, forbid(row, allowed_.data() + Offset{i} * cols(), scratch.data()));
    });
  }

  void exact(Index i, const Row& row, std::span<const Index> positions,
             double* out) const override {
    inner_->exact(i, row, positions, out);
  }

  [[nodiscard]] bool computed() const override { return inner_->computed(); }

 private:
  std::unique_ptr<Source> inner_;
  std::span<const std::uint8_t> allowed_;
};

/// A sparse source whose rows `fill(i, block)` writes.
template <class Fill>
std::unique_ptr<Source> copy_rows(const PatternView& pattern, const Team& team, Fill fill) {
  const Blocks blocks = Blocks::split(pattern.rows, std::ssize(pattern.columns), 0);
  std::vector<RowBlock<double>> copies(blocks.count);
  team.run(blocks.count, [&](int b) {
    const Offset most = pattern.row_start[blocks.end(b)] - pattern.row_start[blocks.begin(b)];
    copies[b].columns.reserve(most);
    copies[b].values.reserve(most);
    std::vector<std::uint64_t> order;  // A column in the high half, its position in the low.
    for (Index i = blocks.begin(b); i < blocks.end(b); ++i) {
      order.clear();
      for (const std::uint64_t column : pattern.row(i))
        order.push_back(column << 32U | order.size());
      if (!std::ranges::is_sorted(order)) std::ranges::sort(order);
      for (std::size_t k = 0; k < order.size(); ++k) {
        fill(i, static_cast<Index>(order[k] >> 32U), static_cast<Index>(order[k] & 0xffffffffU),
             k > 0 && order[k] >> 32U == order[k - 1] >> 32U, copies[b]);
      }
      copies[b].end_row();
    }
  });
  return make_source(pattern.cols, std::move(copies));
}

std::unique_ptr<Source> sparse_source(const Scores::Sparse& sparse, const Team& team) {
  const PatternView& pattern = sparse.pattern;
  bool ascending = true;
  for (Index i = 0; ascending && i < pattern.rows; ++i) {
    const auto row = pattern.row(i);
    int descents = 0;
    for (std::size_t k = 1; k < row.size(); ++k) descents |= static_cast<int>(row[k] <= row[k - 1]);
    ascending = descents == 0;
  }
  if (ascending) return std::make_unique<SparseSource>(sparse);
  return copy_rows(pattern, team, [&](Index i, Index j, Index position, bool repeat, auto& block) {
    if (repeat) {
      throw std::invalid_argument("the scores list the pair at row " + std::to_string(i) +
                                  ", column " + std::to_string(j) + " more than once");
    }
    block.add(j, Row{advance(sparse.values, pattern.row_start[i])}.value(position));
  });
}

/// The largest size that each row's products can have.
std::vector<double> product_reach(const Scores::Factors& factors) {
  std::vector<double> reach = row_norms(factors.queries, "the queries");
  const std::vector<double> key_norms = row_norms(factors.keys, "the keys");
  const double longest_key = key_norms.empty() ? 0 : std::ranges::max(key_norms);
  for (double& value : reach) value *= longest_key / std::sqrt(factors.keys.cols);
  return reach;
}

std::unique_ptr<Source> product_source(const Scores::Factors& factors, const Team& team) {
  std::vector<double> reach = product_reach(factors);
  // Outside this range float32 would overflow, or underflow past its rounding bound.
  const auto fits = [](double value) { return value == 0 || (value > 1e-12 && value < 1e30); };
  const bool narrow = std::holds_alternative<const float*>(factors.queries.data) &&
                      std::holds_alternative<const float*>(factors.keys.data) &&
                      std::ranges::all_of(reach, fits);
  if (narrow) return std::make_unique<ProductSource<float>>(factors, std::move(reach), team);
  return std::make_unique<ProductSource<double>>(factors, std::move(reach), team);
}

/// The scores at the listed pairs alone, so that memory and passes follow the list.
std::unique_ptr<Source> listed_source(const Scores& scores, const PatternView& list,
                                      const Team& team) {
  const auto* factors = std::get_if<Scores::Factors>(&scores.storage());
  std::vector<Row> rows(scores.rows());
  std::unique_ptr<Source> stored;
  if (factors != nullptr) {
    product_reach(*factors);  // For its check of the entries.
  } else {
    stored = make_source(Scores(scores.storage()), team);
    stored->visit_range(0, scores.rows(), [&](Index i, const Row& row) { rows[i] = row; });
  }
  return copy_rows(list, team, [&](Index i, Index j, Index /*position*/, bool repeat, auto& block) {
    if (repeat) return;
    const Row& row = rows[i];
    if (factors != nullptr) {
      block.add(j, 0);
      exact_products(*factors, i, {&j, 1}, &block.values.back());
    } else if (row.columns == nullptr) {
      if (j < row.length) block.add(j, row.value(j));
    } else {
      const Index* found = std::lower_bound(row.columns, row.columns + row.length, j);
      const auto at = static_cast<Index>(found - row.columns);
      if (at < row.length && *found == j) block.add(j, row.value(at));
    }
  });
}

}  // namespace

void Source::visit_range(Index begin, Index end, const RowVisitor& visitor) const {
  visit(range(begin, end), visitor);
}

void Source::exact(Index /*i*/, const Row& row, std::span<const Index> positions,
                   double* out) const {
  std::visit(
      [&](const auto* values) {
        for (const Index position : positions) *out++ = values[position];
      },
      row.values);
}

template <class Real>
std::unique_ptr<Source> make_source(Index cols, std::vector<RowBlock<Real>> blocks) {
  std::vector<Row> rows;
  Offset pairs = 0;
  Index longest_row = 0;
  for (const auto& block : blocks) {
    for (std::size_t k = 0; k + 1 < block.start.size(); ++k) {
      rows.push_back({block.values.data() + block.start[k], block.columns.data() + block.start[k],
                      static_cast<Index>(block.start[k + 1] - block.start[k])});
    }
    pairs += block.start.back();
    longest_row = std::max(longest_row, longest(block.start));
  }
  return std::make_unique<BlockSource<Real>>(cols, std::move(blocks), std::move(rows), pairs,
                                             longest_row);
}

template std::unique_ptr<Source> make_source(Index, std::vector<RowBlock<float>>);
template std::unique_ptr<Source> make_source(Index, std::vector<RowBlock<double>>);

std::unique_ptr<Source> make_source(const Scores& scores, const Team& team) {
  if (const auto* list = std::get_if<PatternView>(&scores.allowed())) {
    return listed_source(scores, *list, team);
  }
  std::unique_ptr<Source> source;
  if (const auto* dense = std::get_if<MatrixView>(&scores.storage())) {
    source = std::make_unique<DenseSource>(*dense);
  } else if (const auto* factors = std::get_if<Scores::Factors>(&scores.storage())) {
    source = product_source(*factors, team);
  } else {
    source = sparse_source(std::get<Scores::Sparse>(scores.storage()), team);
  }
  if (const auto* bytes = std::get_if<std::span<const std::uint8_t>>(&scores.allowed())) {
    return std::make_unique<MaskedSource>(std::move(source), *bytes);
  }
  return source;
}

}  // namespace maskopt::linalg
