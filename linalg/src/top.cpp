#include "maskopt/linalg/top.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "top_kernel.hpp"

namespace maskopt::linalg {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A few milliseconds of work, even where the scores are computed.
constexpr Offset kPairsPerPoll = 1 << 22;
// A block makes scratch for one row, which a second row repays.
constexpr Offset kScratchShare = 16;

template <class T>
T* room_for(Buffer<T>& buffer, std::size_t count) {
  if (buffer.size() < count) {
    buffer.clear();
    buffer.resize(std::max(count, 2 * buffer.capacity()));
  }
  return buffer.data();
}

}  // namespace

std::span<const Index> columns_at(const Row& row, std::span<const Index> positions,
                                  Buffer<Index>& room) {
  if (row.columns == nullptr && row.first == 0) return positions;
  Index* columns = room_for(room, positions.size());
  std::ranges::transform(positions, columns, [row](Index at) { return row.column(at); });
  return {columns, positions.size()};
}

std::span<const Index> positions_at(const Row& row, std::span<const Index> columns,
                                    Buffer<Index>& room) {
  if (row.columns == nullptr && row.first == 0) return columns;
  Index* positions = room_for(room, columns.size());
  std::ranges::transform(columns, positions, [row](Index j) { return row.position(j); });
  return {positions, columns.size()};
}

TopCounts TopChooser::select(const Row& row, Index width, const Prices* prices, double doubt) {
  if (width == 0) return {.least = kInfinity, .valid = summarise(row).valid};
  const std::size_t room = padded_length(row.length);
  void* scratch = std::visit(
      [&]<class Real>(const Real* /*scores*/) -> void* {
        return room_for(std::get<Buffer<Real>>(values_), 3 * room);
      },
      row.values);
  return select_top({row, width, prices, doubt, scratch, room_for(positions_, room),
                     doubt > 0 ? room_for(rivals_, room) : nullptr});
}

Top TopChooser::answer(const Row& row, const TopCounts& counts) {
  const std::span<const Index> positions(positions_.data(), counts.chosen);
  return {columns_at(row, positions, keys_), positions, counts.least, counts.valid};
}

Top TopChooser::choose(const Row& row, Index width, const Prices* prices) {
  return answer(row, select(row, width, prices, 0));
}

Top TopChooser::choose(const Source& source, Index i, const Row& row, Index width,
                       const Prices* prices) {
  TopCounts counts = select(row, width, prices, 2 * row.error);
  if (counts.with_rivals > 0) {
    const std::span<const Index> rivals(rivals_.data(), counts.with_rivals);
    double* scores = room_for(rival_scores_, rivals.size());
    source.exact(i, row, rivals, scores);
    counts = select({scores, columns_at(row, rivals, keys_).data(), counts.with_rivals}, width,
                    prices, 0);
    for (Index& at : std::span(positions_).first(counts.chosen)) at = rivals[at];
  }
  return answer(row, counts);
}

void refuse_row(Index i, const Row& row) {
  Index at = 0;
  while (at + 1 < row.length && row.value(at) < kInfinity) ++at;
  throw std::invalid_argument(std::string("the scores hold ") +
                              (std::isnan(row.value(at)) ? "NaN" : "+inf") + " at row " +
                              std::to_string(i) + ", column " + std::to_string(row.column(at)));
}

void visit_tops(const Source& source, const Blocks& blocks, std::span<const Index> widths,
                bool causal, const Team& team, const TopVisitor& visitor) {
  // Kept by block, so that the first bad row is named at any thread count.
  std::vector<std::string> errors(blocks.count);
  team.run(blocks.count, [&](int block) {
    TopChooser chooser;
    Offset unpolled = 0;
    try {
      source.visit_range(blocks.begin(block), blocks.end(block), [&](Index i, const Row& whole) {
        const Row row = causal ? up_to_key(whole, i) : whole;
        const Top top = chooser.choose(source, i, row, widths[widths.size() == 1 ? 0 : i]);
        if (!top.valid) refuse_row(i, row);
        visitor(block, i, row, top);
        unpolled += whole.length;
        if (unpolled < kPairsPerPoll) return;
        unpolled = 0;
        team.poll();
      });
    } catch (const std::invalid_argument& error) {
      errors[block] = error.what();
    }
  });
  for (const std::string& error : errors) {
    if (!error.empty()) throw std::invalid_argument(error);
  }
}

Pattern top_pattern(const Source& source, std::span<const Index> widths, bool causal,
                    const Team& team) {
  const Blocks blocks =
      Blocks::split(source.rows(), source.pairs(), source.longest_row() / kScratchShare);
  Pattern mask{source.rows(), source.cols(), std::vector<Offset>(source.rows() + 1)};
  std::vector<Buffer<Index>> pieces(blocks.count);
  visit_tops(source, blocks, widths, causal, team,
             [&](int block, Index i, const Row& /*row*/, const Top& top) {
               Buffer<Index>& piece = pieces[block];
               if (i == blocks.begin(block)) {
                 const Offset guess = std::min(std::ssize(top.keys), source.pairs() / mask.rows);
                 piece.reserve(guess * (blocks.end(block) - i));
               }
               piece.resize(piece.size() + top.keys.size());
               std::ranges::copy(top.keys, piece.end() - std::ssize(top.keys));
               mask.row_start[i + 1] = std::ssize(top.keys);
             });
  std::partial_sum(mask.row_start.begin(), mask.row_start.end(), mask.row_start.begin());
  mask.columns.reserve(mask.row_start.back());
  for (const Buffer<Index>& piece : pieces) {
    mask.columns.insert(mask.columns.end(), piece.begin(), piece.end());
  }
  return mask;
}

}  // namespace maskopt::linalg
