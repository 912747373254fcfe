#include "balance/request.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "maskopt/graph/memory.hpp"

namespace maskopt::balancing {
namespace {

using std::to_string;

// Each class has its own copy of every key, and a side of the graph has at most this many nodes.
constexpr Offset kMostClassKeys = Offset{1} << 28;
// The least memory that a solve takes: for each row or key, and for each edge that it is choosing.
constexpr double kBytesPerNode = 130;
constexpr double kBytesPerEdge = 17;
// And for each item of a batch, its trace and result.
constexpr double kBytesPerItem = 600;

void require_at_least(const std::string& name, std::int64_t value, std::int64_t least,
                      const std::string& where = "") {
  if (value >= least) return;
  throw std::invalid_argument(name + " is " + to_string(value) + where + ", but must be at least " +
                              to_string(least));
}

/// An item's part of a list that serves every item or holds each one's in turn.
template <class Number>
std::span<const Number> share(std::span<const Number> all, const std::string& name,
                              const std::string& each, Index size, Index item, const Order& order) {
  if (std::ssize(all) == size) return all;
  if (std::ssize(all) == Offset{size} * order.items) return all.subspan(Offset{size} * item, size);
  throw std::invalid_argument(
      name + " has " + to_string(all.size()) + " numbers, but there are " + to_string(size) + " " +
      (order.options.block > 1 ? "tiles of " : "") + each +
      (order.items > 1 ? " in each of " + to_string(order.items) + " items" : ""));
}

std::vector<std::int64_t> expand(const Counts& counts, const std::string& name,
                                 const std::string& each, Index size, Index item,
                                 const Order& order) {
  const auto& given = counts.values;
  if (given.size() == 1) {
    require_at_least(name, given[0], 0);
    return std::vector(size, std::min(given[0], kLargestCount));
  }
  const auto values = share<std::int64_t>(given, name, each, size, item, order);
  std::vector<std::int64_t> expanded(size);
  for (Index at = 0; at < size; ++at) {
    if (values[at] < 0) require_at_least(name, values[at], 0, " at index " + to_string(at));
    expanded[at] = std::min(values[at], kLargestCount);
  }
  return expanded;
}

void check_causal(const BalanceOptions& options) {
  const auto refuse_if = [](bool given, const std::string& name, const char* reason) {
    if (given) throw std::invalid_argument("causal cannot be combined with " + name + reason);
  };
  const char* const ahead = ", which reads later tokens";
  refuse_if(options.block > 1, "block", ahead);
  refuse_if(options.classes.by != Classes::By::nothing, "classes", ahead);
  refuse_if(options.most_even, "most_even", ahead);
  refuse_if(options.method == Method::greedy, "method greedy", ahead);
  refuse_if(std::ranges::any_of(options.min_load.values, [](auto load) { return load != 0; }),
            "min_load", ": the last key has only one query to serve");
}

Index count_classes(const Order& order) {
  const Classes& classes = order.options.classes;
  if (classes.by == Classes::By::nothing) return 0;
  const bool labelled = classes.by == Classes::By::label;
  const std::int64_t count =
      labelled ? std::max<std::int64_t>(1, std::ssize(order.distinct_labels)) : classes.count;
  if (count > kMostClassKeys / std::max(order.keys, 1)) {
    throw std::invalid_argument(to_string(count) + " classes of " + to_string(order.keys) +
                                " keys are too many: the limit on their product is " +
                                to_string(kMostClassKeys));
  }
  if (!labelled && order.rows > 0 && count > order.rows) {
    throw std::invalid_argument("classes is " + to_string(count) + ", but there are only " +
                                to_string(order.rows) + " queries");
  }
  return static_cast<Index>(count);
}

/// Refuses, from sizes alone, what could not be solved in the free memory.
void check_memory(const Order& order, const Scores& first) {
  const auto& widths = order.options.width.values;
  double edges = 0;
  for (const std::int64_t width : widths) edges += std::clamp<double>(width, 0, order.keys);
  edges *= order.rows / std::max<double>(1, widths.size());
  if (const auto* sparse = std::get_if<Scores::Sparse>(&first.storage())) {
    edges = std::min<double>(edges, sparse->pattern.columns.size());
  }
  const double prices = std::max<double>(order.classes, 1) * order.keys;
  const bool heuristic = order.options.causal || order.options.method == Method::greedy;
  const double working =
      kBytesPerNode * (order.rows + prices) + (heuristic ? 0 : kBytesPerEdge * edges);
  const double result =
      kBytesPerItem + sizeof(Index) * edges + sizeof(double) * (order.rows + prices);
  require_memory(working + order.items * result, "balancing");
}

}  // namespace

void check_options(const BalanceOptions& options) {
  if (!(options.locality >= 0 && options.locality <= 1e290)) {
    throw std::invalid_argument("locality must be a number from 0 to 1e290");
  }
  require_at_least("window", options.window.value_or(0), 0);
  require_at_least("global_keys", options.global_keys, 0);
  require_at_least("block", options.block, 1);
  const Classes::By by = options.classes.by;
  if (by == Classes::By::score || by == Classes::By::position) {
    require_at_least("classes", options.classes.count, 1);
  }
  if (options.causal) check_causal(options);
}

Order::Order(std::span<const Scores> batch, const BalanceOptions& given)
    : options(given), items(static_cast<Index>(batch.size())) {
  check_options(options);
  if (batch.empty()) return;
  rows = count_tiles(batch[0].rows(), options.block);
  keys = count_tiles(batch[0].cols(), options.block);
  if (options.width.values.empty() && rows > 0) throw std::invalid_argument("width is required");
  if (options.causal && rows != keys) {
    throw std::invalid_argument("causal needs as many queries as keys, but there are " +
                                to_string(rows) + " and " + to_string(keys));
  }
  if (options.classes.by == Classes::By::label) {
    distinct_labels = options.classes.labels.values;
    std::ranges::sort(distinct_labels);
    distinct_labels.erase(std::unique(distinct_labels.begin(), distinct_labels.end()),
                          distinct_labels.end());
  }
  classes = count_classes(*this);
  check_memory(*this, batch[0]);
}

Request::Request(const Order& order, Index item)
    : options(order.options),
      bounded(!options.min_load.values.empty() || !options.max_load.values.empty()),
      classes(order.classes) {
  const auto loads = [&](const Counts& counts, const char* name, std::int64_t open) {
    return expand(counts.values.empty() ? open : counts, name, "keys", order.keys, item, order);
  };
  width = expand(options.width, "width", "queries", order.rows, item, order);
  min_load = loads(options.min_load, "min_load", 0);
  max_load = loads(options.max_load, "max_load", kLargestCount);
  for (Index j = 0; j < order.keys; ++j) {
    if (min_load[j] <= max_load[j]) continue;
    throw std::invalid_argument("min_load " + to_string(min_load[j]) + " is above max_load " +
                                to_string(max_load[j]) + " at key " + to_string(j));
  }

  if (options.classes.by == Classes::By::label) {
    const auto& known = order.distinct_labels;
    for (const auto label : share<std::int64_t>(options.classes.labels.values, "classes", "queries",
                                                order.rows, item, order)) {
      labelled.push_back(
          static_cast<Index>(std::ranges::lower_bound(known, label) - known.begin()));
    }
  }
  if (options.warm_start.empty()) return;
  const auto prices =
      share(options.warm_start, "warm_start", classes > 1 ? "keys of classes" : "keys",
            std::max(classes, 1) * order.keys, item, order);
  if (!std::ranges::all_of(prices, [](double price) { return std::isfinite(price); })) {
    throw std::invalid_argument("warm_start holds a price that is not finite");
  }
  warm_start.assign(prices.begin(), prices.end());
}

std::string forcing_options(const BalanceOptions& options) {
  std::string names = options.window ? "window " + to_string(*options.window) : "";
  if (options.global_keys == 0) return names;
  return names + (names.empty() ? "" : " and ") + "global_keys " + to_string(options.global_keys);
}

void refuse_forced(const BalanceOptions& options, Index row, Offset forced, Offset width) {
  throw std::invalid_argument("with " + forcing_options(options) + ", row " + to_string(row) +
                              " must keep " + to_string(forced) + " keys, but its width is " +
                              to_string(width));
}

}  // namespace maskopt::balancing
