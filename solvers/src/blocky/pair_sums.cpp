#include <algorithm>
#include <queue>
#include <utility>

#include "blocky/schedules.hpp"

namespace maskopt::blocky {
namespace {

// Inputs counted before the merging stops where it is: a second or two.
constexpr Offset kMostInputsCounted = 1'200'000'000;

/// Steps, and for each input the steps that hold it. There is no table of pairs, which would be
/// quadratic in the steps' lengths: an input's partners are counted when its turn comes.
class Merger {
 public:
  Merger(const Schedule& schedule, Pacer& pace)
      : cols_(schedule.cols), holders_(cols_ + schedule.steps()), shared_(holders_.size()) {
    for (Index s = 0; s < schedule.steps(); ++s) {
      pace(std::ssize(schedule.step(s)));
      steps_.emplace_back(schedule.step(s).begin(), schedule.step(s).end());
      for (const Index input : steps_.back()) holders_[input].push_back(s);
    }
  }

  [[nodiscard]] Index inputs() const { return static_cast<Index>(holders_.size()); }
  [[nodiscard]] Index uses(Index input) const { return static_cast<Index>(holders_[input].size()); }
  [[nodiscard]] Offset work() const { return work_; }
  [[nodiscard]] const std::vector<std::vector<Index>>& steps() const { return steps_; }

  /// The input most often held with this one, and how often. Among equals the most used wins,
  /// which saves about one read in a hundred on real matrices.
  std::pair<Index, Index> best_partner(Index input) {
    count(holders_[input]);
    shared_[input] = 0;
    Index best = input;
    for (const Index other : touched_) {
      if (shared_[other] > shared_[best] ||
          (shared_[other] == shared_[best] && uses(other) > uses(best))) {
        best = other;
      }
    }
    return {best, shared_[best]};
  }

  /// Replaces all that the steps holding both inputs have in common by one sum, and returns it.
  Index merge(Index first, Index second) {
    std::vector<Index> both;
    std::ranges::set_intersection(holders_[first], holders_[second], std::back_inserter(both));
    count(both);
    const auto is_common = [&](Index input) { return shared_[input] == std::ssize(both); };
    const Index sum = inputs();
    std::vector<Index> common;
    std::ranges::copy_if(touched_, std::back_inserter(common), is_common);
    for (const Index s : both) {
      std::erase_if(steps_[s], is_common);
      steps_[s].push_back(sum);
    }
    for (const Index input : common) {
      std::vector<Index> rest;
      std::ranges::set_difference(holders_[input], both, std::back_inserter(rest));
      rest.push_back(sum - cols_);
      holders_[input] = std::move(rest);
    }
    steps_.push_back(std::move(common));
    holders_.push_back(std::move(both));
    shared_.push_back(0);
    return sum;
  }

 private:
  void count(const std::vector<Index>& steps) {
    for (const Index input : touched_) shared_[input] = 0;
    std::size_t total = 0;
    for (const Index s : steps) total += steps_[s].size();
    work_ += static_cast<Offset>(total);
    touched_.resize(std::min(total, shared_.size()) + 1);
    // Inputs are listed without a branch, which would be a coin toss, and afterwards if they recur.
    std::size_t listed = 0;
    if (total > shared_.size()) {
      for (const Index s : steps) {
        for (const Index input : steps_[s]) ++shared_[input];
      }
      for (Index input = 0; input < inputs(); ++input) {
        touched_[listed] = input;
        listed += shared_[input] > 0 ? 1 : 0;
      }
    } else {
      for (const Index s : steps) {
        for (const Index input : steps_[s]) {
          touched_[listed] = input;
          listed += shared_[input]++ == 0 ? 1 : 0;
        }
      }
    }
    touched_.resize(listed);
  }

  Index cols_;
  std::vector<std::vector<Index>> steps_;
  std::vector<std::vector<Index>> holders_;  ///< Each in ascending order.
  std::vector<Index> shared_;
  std::vector<Index> touched_;
  Offset work_ = 0;
};

}  // namespace

Schedule merge_pairs(const Schedule& schedule, const Team& team) {
  Pacer pace(team);
  Merger merger(schedule, pace);
  // Each input with a bound on its best pair's count. Counts only fall, so bounds stay valid.
  std::priority_queue<std::pair<Index, Index>> queue;
  const auto offer = [&](Index input, Index bound) {
    bound = std::min(bound, merger.uses(input));
    if (bound >= 2) queue.emplace(bound, input);
  };
  for (Index input = 0; input < merger.inputs(); ++input) offer(input, merger.uses(input));
  while (!queue.empty() && merger.work() < kMostInputsCounted) {
    const Offset before = merger.work();
    const Index input = queue.top().second;
    queue.pop();
    const auto [partner, count] = merger.best_partner(input);
    if (count >= 2 && (queue.empty() || count >= queue.top().first)) {
      offer(merger.merge(input, partner), count);
    }
    offer(input, count);
    pace(merger.work() - before);
  }
  Schedule merged{schedule.rows, schedule.cols};
  for (const std::vector<Index>& inputs : merger.steps()) merged.add_step(inputs);
  std::ranges::copy(schedule.targets, merged.targets.begin());
  return tidied(merged, team);
}

}  // namespace maskopt::blocky
