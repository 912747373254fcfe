#include "maskopt/linalg/source.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "maskopt/linalg/edited_source.hpp"
#include "product.hpp"
#include "product_source.hpp"

namespace maskopt::linalg {
namespace {

Numbers advance(Numbers first, Offset count) {
  return std::visit([&](const auto* data) { return Numbers{data + count}; }, first);
}

Index longest_of_rows(std::span<const Offset> start) {
  Offset most = 0;
  for (std::size_t i = 1; i < start.size(); ++i) most = std::max(most, start[i] - start[i - 1]);
  return static_cast<Index>(most);
}

class DenseSource : public Source {
 public:
  explicit DenseSource(const MatrixView& matrix)
      : Source(matrix.rows, matrix.cols, matrix.rows * matrix.cols, matrix.cols), matrix_(matrix) {}

  void visit(std::span<const Index> rows, const RowVisitor& visitor) const override {
    std::visit(
        [&](const auto* data) {
          for (std::size_t k = 0; k < rows.size(); ++k) {
            const Index next = rows[std::min(k + 1, rows.size() - 1)];
            visitor(rows[k], {.values = data + rows[k] * matrix_.stride,
                              .length = cols(),
                              .ahead = data + next * matrix_.stride});
          }
        },
        matrix_.data);
  }

 private:
  MatrixView matrix_;
};

/// Borrows compressed rows whose columns ascend.
class SparseSource : public Source {
 public:
  explicit SparseSource(const Scores::Sparse& sparse)
      : Source(sparse.pattern.rows, sparse.pattern.cols, std::ssize(sparse.pattern.columns),
               longest_of_rows(sparse.pattern.row_start)),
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
    } else if (const Index at = row.position(j); at < row.length && row.column(at) == j) {
      block.add(j, row.value(at));
    }
  });
}

}  // namespace

void Source::visit_range(Index begin, Index end, const RowVisitor& visitor) const {
  visit(indices(begin, end), visitor);
}

std::unique_ptr<Source> Source::narrowed(const std::vector<Index>& /*columns*/) const {
  throw std::logic_error("only a computed source can be narrowed");
}

std::unique_ptr<Source> Source::sampled(Index /*per_row*/, const Team& /*team*/) const {
  throw std::logic_error("only a computed source can be sampled");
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
    longest_row = std::max(longest_row, longest_of_rows(block.start));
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
    return masked(std::move(source), *bytes);
  }
  return source;
}

}  // namespace maskopt::linalg
