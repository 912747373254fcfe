#include "transport/stack.hpp"

#include <algorithm>

#include "transport/huge_pages.hpp"

namespace maskopt::transporting {
namespace {

// Larger items make their own room in waves, in case their plans turn out thin.
constexpr Offset kMostRoom = Offset{1} << 22;
// Edges that are made ready before they are needed: about a huge page of masses.
constexpr Offset kAhead = Offset{1} << 18;

bool lists_its_pairs(const Costs& costs) {
  if (const auto* points = std::get_if<Points>(&costs)) {
    return std::holds_alternative<PatternView>(points->allowed);
  }
  const auto& scores = std::get<Scores>(costs);
  return std::holds_alternative<Scores::Sparse>(scores.storage()) ||
         std::holds_alternative<PatternView>(scores.allowed());
}

template <class T>
void append(std::vector<T>& whole, const std::vector<T>& part) {
  whole.insert(whole.end(), part.begin(), part.end());
}

}  // namespace

Stack::Stack(std::span<const Costs> batch, const TransportOptions& options, Offset pairs,
             TransportResult& all)
    : all_(all), items_(std::ssize(batch)) {
  const bool full = items_ > 1 && options.entropy > 0 && options.density == 1 &&
                    pairs <= kMostRoom && std::ranges::none_of(batch, lists_its_pairs);
  room_ = full ? pairs : 0;
  require_memory(static_cast<double>(room_ * items_) * (sizeof(Index) + sizeof(double)),
                 "without a cap on their density, the batch of entropic plans");
  reserve_huge(columns_, room_ * items_);
  reserve_huge(mass_, room_ * items_);
  first_column_ = columns_.data();
  first_mass_ = mass_.data();
}

/// The lists grow within their capacity, so rooms never move. One thread zeroes the next stretch
/// while the others go on solving.
Room Stack::room_for(Index item) {
  const Offset first = item * room_;
  const Offset wanted = std::min(first + room_ + kAhead, room_ * items_);
  std::unique_lock lock(mutex_, std::defer_lock);
  if (ready_ < first + room_) lock.lock();
  if (ready_ < wanted && (lock.owns_lock() || lock.try_lock())) {
    const Offset size = std::max<Offset>(ready_, std::min(wanted + kAhead, room_ * items_));
    columns_.resize(size);
    mass_.resize(size);
    ready_ = size;
  }
  const auto size = static_cast<std::size_t>(room_);
  return {{first_column_ + first, size}, {first_mass_ + first, size}};
}

void Stack::join(std::vector<TransportResult>& results) {
  all_.objective = all_.transport_cost = all_.bound = all_.marginal_residual = 0;
  if (results.empty()) return;
  Pattern& plan = all_.plan;
  plan.cols = results[0].plan.cols;
  plan.row_start.reserve(items_ * results[0].plan.rows + 1);
  all_.f.reserve(items_ * results[0].plan.rows);
  all_.g.reserve(items_ * plan.cols);
  for (Offset place = 0; const TransportResult& one : results) {
    all_.objectives.push_back(one.objective);
    all_.objective += one.objective;
    all_.transport_cost += one.transport_cost;
    all_.bound += one.bound;
    all_.omitted_mass += one.omitted_mass;
    all_.marginal_residual = std::max(all_.marginal_residual, one.marginal_residual);
    const Offset before = plan.row_start.back();
    for (Index i = 1; i <= one.plan.rows; ++i) {
      plan.row_start.push_back(before + one.plan.row_start[i]);
    }
    plan.rows += one.plan.rows;
    append(all_.f, one.f);
    append(all_.g, one.g);
    if (room_ > 0) Room{columns_, mass_}.move_down(place, one.plan.row_start.back(), before);
    place += room_;
  }
  const Offset edges = plan.row_start.back();
  if (items_ == 1) {
    columns_ = std::move(results[0].plan.columns);
    mass_ = std::move(results[0].mass);
  } else if (room_ == 0) {
    reserve_huge(columns_, edges);
    reserve_huge(mass_, edges);
    for (const TransportResult& one : results) {
      append(columns_, one.plan.columns);
      append(mass_, one.mass);
    }
  }
  cut_to(columns_, edges);
  cut_to(mass_, edges);
  plan.columns = std::move(columns_);
  all_.mass = std::move(mass_);
}

}  // namespace maskopt::transporting
