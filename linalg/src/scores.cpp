#include "maskopt/linalg/scores.hpp"

#include <numeric>
#include <stdexcept>
#include <string>

#include "maskopt/graph/memory.hpp"

namespace maskopt {
namespace {

// Rows and keys together are the nodes of a graph with 32-bit indices.
constexpr std::int64_t kLargestSide = std::int64_t{1} << 29;

std::string shape(std::int64_t rows, std::int64_t cols) {
  return std::to_string(rows) + " x " + std::to_string(cols);
}

void check_shape(std::int64_t rows, std::int64_t cols) {
  if (rows < 0 || cols < 0 || rows > kLargestSide || cols > kLargestSide) {
    throw std::invalid_argument("the shape is " + shape(rows, cols) +
                                ", but each side must be from 0 to " +
                                std::to_string(kLargestSide));
  }
}

}  // namespace

Scores::Scores(Storage storage) { assign(storage); }

void Scores::assign(Storage storage) {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  if (const auto* dense = std::get_if<MatrixView>(&storage)) {
    rows = dense->rows;
    cols = dense->cols;
  } else if (const auto* factors = std::get_if<Factors>(&storage)) {
    const auto& [queries, keys] = *factors;
    if (queries.cols != keys.cols || queries.cols < 1) {
      throw std::invalid_argument("queries are " + shape(queries.rows, queries.cols) +
                                  " and keys are " + shape(keys.rows, keys.cols) +
                                  ", but they need the same number of columns, at least 1");
    }
    rows = queries.rows;
    cols = keys.rows;
  } else {
    const PatternView& pattern = std::get<Sparse>(storage).pattern;
    check_pattern(pattern, "scores");
    rows = pattern.rows;
    cols = pattern.cols;
  }
  check_shape(rows, cols);
  storage_ = storage;
  rows_ = static_cast<Index>(rows);
  cols_ = static_cast<Index>(cols);
}

void Scores::adopt(Pattern pattern, std::vector<double> values) {
  auto kept_pattern = std::make_shared<const Pattern>(std::move(pattern));
  auto kept_values = std::make_shared<const std::vector<double>>(std::move(values));
  owned_ = {kept_pattern, kept_values};
  assign(Sparse{kept_pattern->view(), kept_values->data()});
}

Scores Scores::from_rows(Pattern pattern, std::vector<double> values) {
  if (pattern.columns.size() != values.size()) {
    throw std::invalid_argument("the rows' columns and values differ in length");
  }
  Scores scores;
  scores.adopt(std::move(pattern), std::move(values));
  return scores;
}

Scores Scores::from_edges(Index rows, Index cols, std::span<const Index> row,
                          std::span<const Index> column, std::span<const double> value) {
  check_shape(rows, cols);
  if (row.size() != column.size() || row.size() != value.size()) {
    throw std::invalid_argument("the edges' rows, columns and values differ in length");
  }
  require_memory(2.0 * sizeof(Offset) * rows, ("a list of edges in " + shape(rows, cols)).c_str());
  Pattern pattern{rows, cols, std::vector<Offset>(rows + 1), std::vector<Index>(row.size())};
  for (std::size_t edge = 0; edge < row.size(); ++edge) {
    if (row[edge] < 0 || row[edge] >= rows || column[edge] < 0 || column[edge] >= cols) {
      throw std::invalid_argument("edge " + std::to_string(edge) + " is at row " +
                                  std::to_string(row[edge]) + ", column " +
                                  std::to_string(column[edge]) + ", outside " + shape(rows, cols));
    }
    ++pattern.row_start[row[edge] + 1];
  }
  std::partial_sum(pattern.row_start.begin(), pattern.row_start.end(), pattern.row_start.begin());
  std::vector<Offset> next = pattern.row_start;
  std::vector<double> values(row.size());
  for (std::size_t edge = 0; edge < row.size(); ++edge) {
    const Offset slot = next[row[edge]]++;
    pattern.columns[slot] = column[edge];
    values[slot] = value[edge];
  }
  return from_rows(std::move(pattern), std::move(values));
}

Scores Scores::restricted_to(Allowed allowed) const {
  if (!std::holds_alternative<std::monostate>(allowed_)) {
    throw std::invalid_argument("these scores are already restricted to a set of allowed pairs");
  }
  if (const auto* bytes = std::get_if<std::span<const std::uint8_t>>(&allowed)) {
    if (std::ssize(*bytes) != Offset{rows_} * cols_) {
      throw std::invalid_argument("allowed has " + std::to_string(bytes->size()) +
                                  " entries, but the scores are " + shape(rows_, cols_));
    }
  } else if (const auto* list = std::get_if<PatternView>(&allowed)) {
    check_pattern(*list, "allowed");
    if (list->rows != rows_ || list->cols != cols_) {
      throw std::invalid_argument("allowed is " + shape(list->rows, list->cols) +
                                  ", but the scores are " + shape(rows_, cols_));
    }
  }
  Scores scores = *this;
  scores.allowed_ = allowed;
  return scores;
}

}  // namespace maskopt
