#include "sum_attention_code.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "maskopt/graph/memory.hpp"
#include "maskopt/linalg/pacer.hpp"

namespace maskopt::linalg {
namespace {

// Costs are in listed entries. Using a state, or adding a column to one, costs this share of a
// chunk; making one costs as many uses as this, and two more for each state that it adds up.
constexpr double kUseShare = 0.5;
constexpr double kCostOfState = 16;
// A pair in a tile costs this share of a listed entry, so a tile must be as full.
constexpr double kLeastFill = 0.35;
// Limits how often a product is rounded on its way into a state.
constexpr Index kLongestLeaf = 256;
// So many rows share each tile of keys while it is in the first cache.
constexpr Index kBlockRows = 8 * kStrip;

/// What a sum comes to, once those that it reads have been dissolved or have become states.
struct Terms {
  double columns = 0;
  double states = 0;
  Index last_state = -1;
};

/// Which steps become states.
struct Choice {
  std::vector<Index> state_of;  ///< By step, or -1.
  std::vector<Terms> rows;
  Index states = 0;
  Index leaves = 0;
  double entries = 0;
  double cost = 0;
};

/// By step: how many outputs hold its sum.
std::vector<double> reach_of(const Schedule& schedule, Pacer& pace) {
  std::vector<double> reach(schedule.steps());
  for (Index s = schedule.steps() - 1; s >= 0; --s) {
    pace(std::ssize(schedule.step(s)));
    if (schedule.targets[s] != Schedule::kNoRow) ++reach[s];
    for (const Index input : schedule.step(s)) {
      if (input >= schedule.cols) reach[input - schedule.cols] += reach[s];
    }
  }
  return reach;
}

/// With `reach` empty, no step becomes a state.
Choice choose_states(const Schedule& schedule, std::span<const double> reach, double chunk,
                     Pacer& pace) {
  Choice choice{std::vector<Index>(schedule.steps(), -1), std::vector<Terms>(schedule.rows)};
  std::vector<Terms> terms(schedule.steps());
  const double use = kUseShare * chunk;
  for (Index s = 0; s < schedule.steps(); ++s) {
    pace(std::ssize(schedule.step(s)));
    Terms& own = terms[s];
    for (const Index input : schedule.step(s)) {
      const Terms part = input < schedule.cols ? Terms{1} : terms[input - schedule.cols];
      own = {own.columns + part.columns, own.states + part.states,
             std::max(own.last_state, part.last_state)};
    }
    const double saving = own.columns + (own.states - 1) * chunk;
    const double making = use * (kCostOfState + own.columns + 2 * own.states);
    if (!reach.empty() && saving >= chunk && reach[s] * saving > making) {
      choice.cost += making;
      choice.leaves += static_cast<Index>(std::ceil(own.columns / kLongestLeaf));
      own = {0, 1, choice.state_of[s] = choice.states++};
    }
    if (schedule.targets[s] == Schedule::kNoRow) continue;
    choice.rows[schedule.targets[s]] = own;
    choice.entries += own.columns;
    choice.cost += use * own.states;
  }
  choice.entries = std::min(choice.entries, kLeastFill * schedule.rows * schedule.cols);
  choice.cost += choice.entries;
  return choice;
}

/// Lists the columns and the states of a sum.
class Dissolver {
 public:
  Dissolver(const Schedule& schedule, const Choice& choice, Pacer& pace)
      : schedule_(schedule), choice_(choice), pace_(pace) {}

  void dissolve(std::span<const Index> inputs) {
    columns.clear();
    states.clear();
    for (sort_out(inputs); !pending_.empty();) {
      const Index s = pending_.back();
      pending_.pop_back();
      sort_out(schedule_.step(s));
    }
  }

  std::vector<Index> columns;
  std::vector<Index> states;

 private:
  void sort_out(std::span<const Index> inputs) {
    pace_(std::ssize(inputs));
    for (const Index input : inputs) {
      if (input < schedule_.cols) {
        columns.push_back(input);
      } else if (const Index state = choice_.state_of[input - schedule_.cols]; state >= 0) {
        states.push_back(state);
      } else {
        pending_.push_back(input - schedule_.cols);
      }
    }
  }

  const Schedule& schedule_;
  const Choice& choice_;
  Pacer& pace_;
  std::vector<Index> pending_;
};

void end_row(Pattern& pattern) {
  pattern.row_start.push_back(pattern.edges());
  ++pattern.rows;
}

/// Lists the leaves, and returns the schedule that adds them up.
Schedule compile_states(const Schedule& schedule, const Choice& choice, Dissolver& sum,
                        Pattern& leaves) {
  Schedule sums{choice.states, choice.leaves};
  for (Index s = 0; s < schedule.steps(); ++s) {
    if (choice.state_of[s] < 0) continue;
    sum.dissolve(schedule.step(s));
    for (Offset at = 1; at <= std::ssize(sum.columns); ++at) {
      leaves.columns.push_back(sum.columns[at - 1]);
      if (at % kLongestLeaf != 0 && at != std::ssize(sum.columns)) continue;
      sums.inputs.push_back(leaves.rows);
      end_row(leaves);
    }
    for (const Index state : sum.states) sums.inputs.push_back(sums.cols + state);
    sums.end_step(choice.state_of[s]);
  }
  return sums;
}

/// Adds a strip of rows to a block. `fill` has a zero for each tile of keys, before and after.
void add_entries(const Pattern& strip, std::vector<Index>& fill, AttentionBlock& block) {
  constexpr auto kFullEnough = static_cast<Index>(kLeastFill * kStrip * kTileKeys);
  for (const Index j : strip.columns) ++fill[j / kTileKeys];
  const Index first_row = block.listed.rows;
  for (Index r = 0; r < strip.rows; ++r) {
    for (const Index j : strip.row(r)) {
      // Once a tile is made, this is the complement of its position.
      Index& mark = fill[j / kTileKeys];
      if (mark >= kFullEnough) {
        mark = ~static_cast<Index>(block.tiles.size());
        block.tiles.push_back({j - j % kTileKeys, first_row, {}});
      }
      const std::uint64_t bit = std::uint64_t{1} << (j % kTileKeys);
      // Terms that overlap hold an entry more than once.
      if (mark < 0 && (block.tiles[~mark].bits[r] & bit) == 0) {
        block.tiles[~mark].bits[r] |= bit;
      } else {
        block.listed.columns.push_back(j);
      }
    }
    end_row(block.listed);
  }
  for (const Index j : strip.columns) fill[j / kTileKeys] = 0;
}

AttentionBlock compile_block(std::span<const Index> rows, std::span<const Index> sum_of_row,
                             Dissolver& sum, std::vector<Index>& fill) {
  AttentionBlock block{{rows.begin(), rows.end()}};
  std::vector<std::pair<Index, Index>> uses;
  Pattern strip;
  for (const Index& i : rows) {
    sum.dissolve(sum_of_row.subspan(i, 1));
    for (const Index state : sum.states) uses.emplace_back(state, i);
    strip.columns.insert(strip.columns.end(), sum.columns.begin(), sum.columns.end());
    end_row(strip);
    if (strip.rows == kStrip || &i == &rows.back())
      add_entries(std::exchange(strip, {}), fill, block);
  }
  std::ranges::stable_sort(block.tiles, {}, &AttentionBlock::Tile::first_key);
  std::ranges::sort(uses);
  for (const auto& [state, i] : uses) {
    if (block.uses.empty() || block.uses.back().state != state ||
        block.uses.back().count == kStrip) {
      block.uses.push_back({state, 0, {}});
    }
    block.uses.back().rows[block.uses.back().count++] = i;
  }
  return block;
}

}  // namespace

AttentionCode compile_attention(const Schedule& schedule, Index chunk, const Team& team) {
  Pacer pace(team);
  Choice choice = choose_states(schedule, reach_of(schedule, pace), chunk, pace);
  if (Choice none = choose_states(schedule, {}, chunk, pace); none.cost <= choice.cost) {
    choice = std::move(none);
  }
  require_memory(choice.entries * sizeof(Index), "the list of the mask's entries");
  Dissolver sum(schedule, choice, pace);
  AttentionCode code{.states = choice.states};
  code.sums = SumProgram(compile_states(schedule, choice, sum, code.leaves), team);

  std::vector<Index> sum_of_row(schedule.rows);
  for (Index s = 0; s < schedule.steps(); ++s) {
    if (schedule.targets[s] != Schedule::kNoRow)
      sum_of_row[schedule.targets[s]] = schedule.cols + s;
  }
  // Rows that use the same states come together, even in a shuffled mask.
  std::vector<Index> order = indices(0, schedule.rows);
  pace.sort(order, [&](Index i) { return std::pair(choice.rows[i].last_state, i); });
  std::vector<Index> fill(schedule.cols / kTileKeys + 1);
  for (Index at = 0; at < schedule.rows; at += kBlockRows) {
    const auto rows = std::span(order).subspan(at, std::min(kBlockRows, schedule.rows - at));
    const auto& block = code.blocks.emplace_back(compile_block(rows, sum_of_row, sum, fill));
    code.has_tiles |= !block.tiles.empty();
    code.listed += block.listed.edges();
  }
  return code;
}

}  // namespace maskopt::linalg
