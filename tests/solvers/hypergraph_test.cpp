#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <maskopt/maskopt.hpp>
#include <vector>

#include "dice.hpp"

namespace maskopt {
namespace {

using testing::Dice;
using testing::trials;

bool is_even(const std::vector<Index>& degrees) {
  return degrees.empty() || std::ranges::max(degrees) - std::ranges::min(degrees) <= 1;
}

bool ascends_within(std::span<const Index> list, Index end) {
  return std::ranges::adjacent_find(list, std::greater_equal()) == list.end() &&
         (list.empty() || (list.front() >= 0 && list.back() < end));
}

TEST_CASE("random shapes: regular masks have even loads in each head and in all") {
  for (int trial = 0; trial < trials(500); ++trial) {
    CAPTURE(trial);
    Dice dice(trial);
    const Index rows = dice.below(14);
    const Index cols = dice.below(14);
    const Index width = dice.between(0, cols);
    const Index heads = dice.between(1, 3);
    const Pattern mask = regular({rows, cols, width, heads, std::uint64_t(trial), 1}).mask;
    REQUIRE(mask.rows == heads * rows);
    std::vector<Index> in_all(cols);
    bool holds = true;
    for (Index head = 0; head < heads; ++head) {
      std::vector<Index> loads(cols);
      for (Index i = head * rows; i < (head + 1) * rows; ++i) {
        REQUIRE((std::ssize(mask.row(i)) == width && ascends_within(mask.row(i), cols)));
        for (const Index key : mask.row(i)) {
          ++in_all[key];
          ++loads[key];
        }
      }
      holds = holds && is_even(loads);
    }
    REQUIRE((holds && is_even(in_all)));
  }
}

TEST_CASE("random sizes: a partition holds every subset, in classes of even degrees") {
  for (int trial = 0; trial < trials(500); ++trial) {
    CAPTURE(trial);
    Dice dice(trial);
    const Index points = dice.between(1, 9);
    const Index width = dice.between(0, points);
    const Index copies = dice.between(1, 3);
    // By the set of points, as bits.
    std::vector<Index> missing(std::size_t{1} << points);
    Index left = 0;
    for (unsigned set = 0; set < missing.size(); ++set) {
      left += missing[set] = std::popcount(set) == width ? copies : 0;
    }
    PartitionOptions options{points, width, copies};
    for (const Index most = dice.between(1, 1 << dice.below(8)); left > 0;) {
      left -= static_cast<Index>(options.sizes.emplace_back(std::min(left, dice.between(0, most))));
    }
    const PartitionResult result = partition(options);
    bool holds = true;
    Offset edge = 0;
    for (Index k = 0; k < std::ssize(options.sizes); ++k) {
      std::vector<Index> degrees(points);
      for (const Offset end = edge + options.sizes[k]; holds && edge < end; ++edge) {
        const auto members = std::span(result.edges).subspan(edge * width, width);
        holds = result.classes[edge] == k && ascends_within(members, points);
        unsigned set = 0;
        for (const Index point : members) {
          set |= 1U << point;
          ++degrees.at(point);
        }
        --missing[set];
      }
      holds = holds && is_even(degrees);
    }
    REQUIRE((holds && std::ranges::count(missing, 0) == std::ssize(missing)));
  }
}

TEST_CASE_TEMPLATE("random scores: top-w is a stable sort", Real, float, double) {
  constexpr Real kForbidden = -std::numeric_limits<Real>::infinity();
  for (int trial = 0; trial < trials(250); ++trial) {
    CAPTURE(trial);
    Dice dice(trial);
    const Index rows = dice.below(20);
    const Index cols = dice.below(dice.below(4) == 0 ? 200 : 40);
    const Index levels = 1 << dice.below(12);
    const double scale = std::array{1e-30, 1.0, 1e30}[dice.below(3)];
    const double forbidden = dice.below(3) == 0 ? dice.share() : 0;
    Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> scores(rows, cols);
    for (Offset at = 0; at < scores.size(); ++at) {
      scores(at) =
          dice.share() < forbidden ? kForbidden : Real(scale * dice.between(-levels, levels));
    }
    const Index width = dice.below(cols + 2);
    const bool causal = dice.below(4) == 0;
    Pattern expected{rows, cols};
    for (Index i = 0; i < rows; ++i) {
      std::vector<Index> keys = indices(0, causal ? std::min(i + 1, cols) : cols);
      std::erase_if(keys, [&](Index j) { return scores(i, j) == kForbidden; });
      std::ranges::stable_sort(keys, std::greater(), [&](Index j) { return scores(i, j); });
      keys.resize(std::min<std::size_t>(keys.size(), width));
      std::ranges::sort(keys);
      expected.columns.insert(expected.columns.end(), keys.begin(), keys.end());
      expected.row_start.push_back(expected.edges());
    }
    const Pattern mask = top_w(scores, {.width = width, .causal = causal, .threads = 1}).mask;
    REQUIRE((mask.row_start == expected.row_start && mask.columns == expected.columns));
  }
}

TEST_CASE("a regular mask has the same degrees seen from either side") {
  const RegularResult result = regular({.rows = 12, .cols = 8, .width = 2, .heads = 3, .seed = 1});
  CHECK(stats(result.mask.view(), {.items = 3}).histogram == std::vector<Offset>{0, 0, 0, 24});
  for (const KernelIndices& item : kernel_indices(result.mask.view(), 3, true)) {
    CHECK(item.indptr == std::vector<Index>{0, 3, 6, 9, 12, 15, 18, 21, 24});
  }
}

TEST_CASE("a stop request leaves no result") {
  const std::stop_source source;
  source.request_stop();
  const std::stop_token stop = source.get_token();
  const RegularResult mask = regular({.rows = 5, .cols = 4, .width = 2, .stop = stop});
  CHECK(mask.status == Status::cancelled);
  CHECK(mask.mask.edges() == 0);
  const PartitionResult classes = partition({.points = 4, .width = 2, .sizes = {6}, .stop = stop});
  CHECK(classes.status == Status::cancelled);
  CHECK(classes.classes.empty());
  const Eigen::MatrixXf scores = Eigen::MatrixXf::Identity(3, 3);
  CHECK(top_w(scores, {.width = 1, .stop = stop}).status == Status::cancelled);
  const Pattern diagonal = top_w(scores, {.width = 1}).mask;
  CHECK(diagonal.columns == std::vector<Index>{0, 1, 2});
  CHECK_FALSE(stats(diagonal.view(), scores, {.stop = stop}).scores.has_value());
}

}  // namespace
}  // namespace maskopt
