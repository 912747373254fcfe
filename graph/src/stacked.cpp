#include "maskopt/graph/stacked.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

namespace maskopt {
namespace {

// A count that is as narrow as the columns takes half the time.
constexpr Offset kCountedAtOnce = Offset{1} << 30;

/// `start` holds the item's row offsets into `columns`.
KernelIndices by_query(std::span<const Offset> start, std::span<const Index> columns) {
  KernelIndices lists{{}, {columns.begin() + start.front(), columns.begin() + start.back()}};
  lists.indptr.reserve(start.size());
  for (const Offset at : start) lists.indptr.push_back(static_cast<Index>(at - start.front()));
  return lists;
}

KernelIndices by_key(std::span<const Offset> start, std::span<const Index> columns, Index cols) {
  KernelIndices lists{std::vector<Index>(Offset{cols} + 1),
                      std::vector<Index>(start.back() - start.front())};
  for (Offset at = start.front(); at < start.back(); ++at) ++lists.indptr[columns[at]];
  std::partial_sum(lists.indptr.begin(), lists.indptr.end(), lists.indptr.begin());
  // Filling from the back turns each key's end into its start.
  for (auto i = static_cast<Index>(start.size() - 1); i-- > 0;) {
    for (Offset at = start[i]; at < start[i + 1]; ++at) {
      lists.indices[--lists.indptr[columns[at]]] = i;
    }
  }
  return lists;
}

}  // namespace

Pattern stack_rows(std::vector<Pattern> items) {
  if (items.empty()) return {};
  Offset edges = 0;
  for (const Pattern& item : items) edges += item.edges();
  Pattern all = std::move(items[0]);
  all.columns.reserve(edges);
  for (Pattern& next : std::span(items).subspan(1)) {
    const Pattern item = std::move(next);
    for (Index i = 1; i <= item.rows; ++i) all.row_start.push_back(all.edges() + item.row_start[i]);
    all.columns.insert(all.columns.end(), item.columns.begin(), item.columns.end());
    all.rows += item.rows;
  }
  return all;
}

Index rows_per_item(const PatternView& mask, Index items) {
  check_pattern(mask, "mask");
  if (items < 0 || (items == 0 ? mask.rows : mask.rows % items) != 0) {
    throw std::invalid_argument("the mask's " + std::to_string(mask.rows) + " rows cannot be " +
                                std::to_string(items) + " items of equal height");
  }
  return items == 0 ? 0 : mask.rows / items;
}

bool rows_ascend(const PatternView& mask) {
  // One sweep over all columns is far quicker than one for each row.
  const auto descends = [&](Offset at) { return mask.columns[at] <= mask.columns[at - 1]; };
  Offset descents = 0;
  for (Offset first = 1; first < std::ssize(mask.columns); first += kCountedAtOnce) {
    const Offset end = std::min(first + kCountedAtOnce, std::ssize(mask.columns));
    Index count = 0;
    for (Offset at = first; at < end; ++at) count += descends(at) ? 1 : 0;
    descents += count;
  }
  for (Index i = 0; i < mask.rows; ++i) {
    const Offset first = mask.row_start[i];
    if (first > 0 && first < mask.row_start[i + 1] && descends(first)) --descents;
  }
  return descents == 0;
}

Pattern sorted_rows(const PatternView& mask) {
  Pattern sorted{mask.rows, mask.cols};
  std::vector<Index>& columns = sorted.columns;
  columns.reserve(mask.columns.size());
  for (Index i = 0; i < mask.rows; ++i) {
    const auto first = columns.insert(columns.end(), mask.row(i).begin(), mask.row(i).end());
    std::sort(first, columns.end());
    columns.erase(std::unique(first, columns.end()), columns.end());
    sorted.row_start.push_back(sorted.edges());
  }
  return sorted;
}

std::vector<KernelIndices> kernel_indices(const PatternView& mask, Index items, bool transpose) {
  const Offset rows = rows_per_item(mask, items);
  if (!rows_ascend(mask)) return kernel_indices(sorted_rows(mask).view(), items, transpose);
  std::vector<KernelIndices> all;
  for (Index item = 0; item < items; ++item) {
    const auto start = mask.row_start.subspan(item * rows, rows + 1);
    if (start.back() - start.front() > std::numeric_limits<std::int32_t>::max()) {
      throw std::invalid_argument("item " + std::to_string(item) + " has " +
                                  std::to_string(start.back() - start.front()) +
                                  " pairs, which int32 offsets cannot count");
    }
    all.push_back(transpose ? by_key(start, mask.columns, mask.cols)
                            : by_query(start, mask.columns));
  }
  return all;
}

}  // namespace maskopt
