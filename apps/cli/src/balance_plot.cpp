#include "balance_plot.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "panels.hpp"

namespace maskopt::cli {
namespace {

// The layout, in pixels.
constexpr int kSide = 512;
constexpr int kLeft = 110;
constexpr int kRight = 40;
constexpr int kTitleY = 20;
constexpr int kTitleScale = 3;
constexpr int kHeading = 30;
constexpr int kMaskY = 104;
constexpr int kLoadsY = kMaskY + kSide + 80;
constexpr int kLoadsHeight = 180;
constexpr int kWidth = 2 * (kLeft + kSide) + kRight;
constexpr int kHeight = kLoadsY + kLoadsHeight + 44;

Index largest(const std::vector<Index>& loads) {
  return loads.empty() ? 0 : *std::max_element(loads.begin(), loads.end());
}

}  // namespace

io::Picture plot_balance(const PatternView& before, const PatternView& after,
                         const std::string& title) {
  io::Picture picture(kWidth, kHeight);
  picture.text(kWidth / 2, kTitleY, title, io::Picture::Align::centre, kTitleScale);
  const Index top = std::max(largest(column_counts(before)), largest(column_counts(after)));
  const auto draw = [&](int x, const PatternView& mask, const char* heading, io::Colour colour) {
    const std::vector<Index> loads = column_counts(mask);
    picture.text(x, kMaskY - kHeading, heading);
    draw_mask(picture, {x, kMaskY, kSide, kSide}, mask, colour);
    picture.text(x, kLoadsY - kHeading,
                 fmt::format("Busiest key: {} queries. Idle keys: {}", largest(loads),
                             std::count(loads.begin(), loads.end(), 0)));
    draw_loads(picture, {x, kLoadsY, kSide, kLoadsHeight}, loads, top, colour);
  };
  draw(kLeft, before, "Before: each query takes its best keys", kOrange);
  draw(2 * kLeft + kSide, after, "After: the balanced mask", kBlue);
  return picture;
}

}  // namespace maskopt::cli
