#include <algorithm>
#include <numeric>

#include "hypergraph/chance.hpp"
#include "hypergraph/limits.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/solvers/hypergraph.hpp"
#include "monitor.hpp"

namespace maskopt {
namespace {

using hypergraph::Chance;
using linalg::Blocks;
using linalg::Pacer;
using linalg::Team;

// Rows and keys of all heads, as for scores.
constexpr std::int64_t kLargestSide = std::int64_t{1} << 29;
constexpr std::int64_t kMostHeads = 1 << 20;
// After so many rounds of trades, overlaps cannot be told from those of a long chain.
constexpr Offset kLeastRounds = 4;
// A small mask has few rows to mix with, and more rounds cost it next to nothing.
constexpr Offset kMostRounds = 32;
constexpr Offset kSpareWork = 1 << 16;
// A row of the trace, with its list of values.
constexpr double kTraceRowBytes = 160;

/// The keys of one head, `width` for each row.
struct Table {
  Index rows;
  Index cols;
  Index width;
  Index* keys;

  [[nodiscard]] std::span<Index> row(Index i) const {
    return {keys + Offset{i} * width, static_cast<std::size_t>(width)};
  }
  [[nodiscard]] Offset pairs() const { return Offset{rows} * width; }
};

/// Deals a short lap of the `busier` keys, which ascend, and then whole laps, each shuffled anew.
void deal(const Table& table, std::span<const Index> busier, Chance chance, const Team& team) {
  std::vector<Index> deck = indices(0, table.cols);
  Index next = table.cols;
  for (std::size_t k = busier.size(); k-- > 0;) std::swap(deck[busier[k]], deck[--next]);
  Pacer pace(team);
  for (const Index i : chance.permutation(table.rows, pace)) {
    const Index first = next;
    Index end = table.cols;
    for (Index& key : table.row(i)) {
      if (next == table.cols) {
        // What this row took from the last lap lies at the end of the deck, and is out of reach.
        end = first;
        next = 0;
      }
      std::swap(deck[next], deck[next + chance.below(end - next)]);
      key = deck[next++];
      pace();
    }
  }
}

/// One thread's Curveball trades: two rows keep the keys that they share, and redeal the others.
/// No degree changes, and a uniformly random mask stays so.
class Trader {
 public:
  explicit Trader(const Table& table) : marked_(table.cols), pool_(2 * Offset{table.width} + 1) {}

  /// Returns how many keys were redealt.
  Index trade(std::span<Index> first, std::span<Index> second, Chance chance) {
    std::uint8_t* marked = marked_.data();
    Index* pool = pool_.data();
    for (const Index key : first) marked[key] = 1;
    Index shared = 0;
    Index pooled = 0;
    for (const Index key : second) {
      const Index is_shared = std::exchange(marked[key], 0);
      second[shared] = pool[pooled] = key;
      shared += is_shared;
      pooled += 1 - is_shared;
    }
    const Index half = pooled;
    for (const Index key : first) {
      pool[pooled] = key;
      pooled += std::exchange(marked[key], 0);
    }
    chance.draw({pool, pool + pooled}, half);
    std::copy_n(pool, half, std::copy_n(second.begin(), shared, first.begin()));
    std::copy_n(pool + half, half, second.begin() + shared);
    return pooled;
  }

 private:
  std::vector<std::uint8_t> marked_;
  std::vector<Index> pool_;
};

/// Every row trades with a random other. Returns the share of the pairs that were redealt.
double trade_round(const Table& table, Chance chance, const Team& team) {
  Pacer pace(team);
  const std::vector<Index> order = chance.permutation(table.rows, pace);
  const Blocks blocks = Blocks::split(table.rows / 2, table.pairs(), table.cols / 64);
  std::vector<Offset> redealt(blocks.count);
  team.run(blocks.count, [&](int block) {
    Trader trader(table);
    Offset count = 0;
    for (Offset k = blocks.begin(block); k < blocks.end(block); ++k) {
      count += trader.trade(table.row(order[2 * k]), table.row(order[2 * k + 1]), chance.branch(k));
    }
    redealt[block] = count;
  });
  return static_cast<double>(std::reduce(redealt.begin(), redealt.end())) /
         static_cast<double>(table.pairs());
}

/// A row's keys are spread evenly, so a pass into buckets leaves insertion next to nothing to do.
void sort_rows(const Table& table, const Team& team) {
  const Blocks blocks = Blocks::split(table.rows, table.pairs(), table.width / 8);
  const Offset buckets = 2 * Offset{table.width};
  const Offset scale = (buckets << 32U) / table.cols;
  team.run(blocks.count, [&](int block) {
    std::vector<Index> start(buckets + 1);
    std::vector<Index> rough(table.width);
    for (Index i = blocks.begin(block); i < blocks.end(block); ++i) {
      const std::span<Index> row = table.row(i);
      std::ranges::fill(start, 0);
      for (const Index key : row) ++start[(key * scale >> 32U) + 1];
      std::partial_sum(start.begin(), start.end(), start.begin());
      for (const Index key : row) rough[start[key * scale >> 32U]++] = key;
      for (Index count = 0; count < table.width; ++count) {
        Index at = count;
        for (; at > 0 && row[at - 1] > rough[count]; --at) row[at] = row[at - 1];
        row[at] = rough[count];
      }
    }
  });
}

/// Told of each pass: its name, the share of the work that is done, and that of the pairs redealt.
using Note = std::function<void(const char*, double, double)>;

/// Fills a table in which the `busier` keys have one query more than the others.
void draw(const Table& table, std::span<const Index> busier, Offset rounds, const Chance& chance,
          const Team& team, const Note& note) {
  if (table.pairs() == 0) return;
  constexpr double kEmpty = std::numeric_limits<double>::quiet_NaN();
  const auto after = [&](Offset passes) { return 1.0 * passes / (rounds + 2); };
  deal(table, busier, chance.branch(0), team);
  note("dealing", after(1), kEmpty);
  for (Offset round = 1; round <= rounds; ++round) {
    note("trading", after(round + 1), trade_round(table, chance.branch(round), team));
  }
  sort_rows(table, team);
  note("sorting", 1, kEmpty);
}

/// Which keys get the ceiling in each head. For the sums over heads to be even too, this must
/// itself be a regular mask, with a row for each head.
std::vector<Index> draw_busier_keys(const RegularOptions& options, Index count, Offset rounds,
                                    Chance chance, const Team& team) {
  std::vector<Index> keys(options.heads * count);
  if (keys.empty()) return keys;
  const Table table{static_cast<Index>(options.heads), static_cast<Index>(options.cols), count,
                    keys.data()};
  std::vector<Index> deck = indices(0, table.cols);
  const auto left_over = static_cast<Index>(table.pairs() % table.cols);
  chance.draw(deck, left_over);
  deck.resize(left_over);
  std::ranges::sort(deck);
  draw(table, deck, rounds, chance, team, [](auto... /*pass*/) {});
  return keys;
}

/// The mask, the keys with the ceiling and the trace, and the decks of one head.
void require_room(const RegularOptions& options, Offset pairs, Offset ceilings, Offset rounds) {
  const Offset each = pairs + ceilings + 2 * options.rows;
  const Offset numbers = options.heads * each + options.rows + 2 * options.cols + 5 * options.width;
  require_memory(static_cast<double>(numbers) * sizeof(Index) +
                     kTraceRowBytes * static_cast<double>(options.heads * (rounds + 2)),
                 "the mask");
}

}  // namespace

void check_regular(const RegularOptions& options) {
  using hypergraph::check_range;
  check_range("heads", options.heads, kMostHeads);
  const std::int64_t heads = std::max<std::int64_t>(options.heads, 1);
  const std::string with_heads = heads > 1 ? " with " + std::to_string(heads) + " heads" : "";
  check_range("rows", options.rows, kLargestSide / heads, with_heads);
  check_range("cols", options.cols, kLargestSide / heads, with_heads);
  check_range("width", options.width, options.cols, ", the number of cols");
  check_range("heads x rows x width", options.heads * options.rows * options.width,
              kMostRegularPairs);
}

RegularResult regular(const RegularOptions& options) {
  check_regular(options);
  Monitor monitor(options, options.heads);
  const auto rows = static_cast<Index>(options.rows);
  const auto cols = static_cast<Index>(options.cols);
  const auto width = static_cast<Index>(options.width);
  const Offset pairs = Offset{rows} * width;
  const auto ceilings = static_cast<Index>(pairs % std::max(cols, 1));
  const Offset rounds =
      std::clamp(kSpareWork / (options.heads * pairs + 1), kLeastRounds, kMostRounds);
  const Chance chance(options.seed);
  require_room(options, pairs, ceilings, rounds);

  RegularResult result;
  Pattern mask{static_cast<Index>(options.heads * rows), cols};
  std::vector<std::vector<Trace::Row>> traces(options.heads);
  try {
    std::vector<Index> busier;
    monitor.for_each_item(0, [&](Index head, const Team& team) {
      if (head > 0) return;
      busier = draw_busier_keys(options, ceilings, rounds, chance.branch(0), team);
      Pacer(team).grow(mask.columns, options.heads * pairs);
    });
    monitor.for_each_item(pairs, [&](Index head, const Team& team) {
      Log log(monitor, head);
      draw({rows, cols, width, mask.columns.data() + head * pairs},
           std::span(busier).subspan(Offset{head} * ceilings, ceilings), rounds,
           chance.branch(head + 1), team, [&](const char* stage, double done, double redealt) {
             log.record(stage, done, {redealt});
           });
      traces[head] = std::move(log.rows());
    });
    mask.row_start.resize(mask.rows + 1);
    for (Index i = 0; i <= mask.rows; ++i) mask.row_start[i] = Offset{i} * width;
    result.mask = std::move(mask);
    result.min_load = options.heads > 0 ? static_cast<Index>(pairs / std::max(cols, 1)) : 0;
    result.max_load = result.min_load + (busier.empty() ? 0 : 1);
  } catch (const Interrupted& interruption) {
    result.status = interruption.status;
  }
  result.trace.columns = {"redealt"};
  for (auto& trace : traces) std::ranges::move(trace, std::back_inserter(result.trace.rows));
  result.seconds = monitor.seconds();
  return result;
}

}  // namespace maskopt
