#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

namespace maskopt::graph {

/// The priority queue of a search that mostly ends long before its queue is empty.
///
/// Only the few entries below a horizon are kept in order. The others wait unsorted, and most of
/// them are never looked at again.
class Frontier {
 public:
  struct Entry {
    double distance;
    int node;
    bool operator<(const Entry& other) const { return distance > other.distance; }
  };

  void clear() {
    near_.clear();
    far_.clear();
    horizon_ = 0;
  }

  void push(const Entry& entry) {
    if (entry.distance > horizon_) {
      far_.push_back(entry);
      return;
    }
    near_.push_back(entry);
    std::push_heap(near_.begin(), near_.end());
  }

  /// The nearest entry, if it is nearer than `limit`. A search may only lower its limit.
  std::optional<Entry> pop_below(double limit) {
    if (near_.empty() && horizon_ < limit) widen(limit);
    if (near_.empty() || near_.front().distance >= limit) return std::nullopt;
    std::pop_heap(near_.begin(), near_.end());
    const Entry entry = near_.back();
    near_.pop_back();
    return entry;
  }

 private:
  /// The horizon moves this share of the way from the nearest waiting entry to their mean.
  static constexpr double kAdvance = 0.15;

  void widen(double limit) {
    double nearest = std::numeric_limits<double>::infinity();
    double sum = 0;
    std::size_t kept = 0;
    for (const Entry entry : far_) {
      far_[kept] = entry;
      kept += static_cast<std::size_t>(entry.distance < limit);
      nearest = std::min(nearest, entry.distance);
      sum += entry.distance;
    }
    horizon_ =
        kept == 0
            ? limit
            : nearest + kAdvance * std::max(0.0, sum / static_cast<double>(far_.size()) - nearest);
    far_.resize(kept);
    near_.resize(kept);
    std::size_t nearer = 0;
    std::size_t further = 0;
    for (const Entry entry : far_) {
      near_[nearer] = far_[further] = entry;
      const auto within = static_cast<std::size_t>(entry.distance <= horizon_);
      nearer += within;
      further += 1 - within;
    }
    near_.resize(nearer);
    far_.resize(further);
    std::make_heap(near_.begin(), near_.end());
  }

  std::vector<Entry> near_;
  std::vector<Entry> far_;
  double horizon_ = 0;
};

}  // namespace maskopt::graph
