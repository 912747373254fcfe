#include "mask_plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "panels.hpp"

namespace maskopt::cli {
namespace {

using Align = io::Picture::Align;

// The layout, in pixels.
constexpr int kSide = 512;
constexpr int kLeft = 110;
constexpr int kTop = 104;
constexpr int kHeading = 30;
constexpr int kChart = 210;
constexpr int kLabelGap = 10;
constexpr int kWidth = 2 * (kLeft + kSide) + 40;
constexpr int kHeight = kTop + kSide + 44;
// More edges than this would be too thin to follow.
constexpr Offset kMostEdgesDrawn = 128;

constexpr std::array<io::Colour, 2> kColours{kBlue, kOrange};

io::Picture titled(const std::string& title) {
  io::Picture picture(kWidth, kHeight);
  picture.text(kWidth / 2, 20, title, Align::centre, 3);
  return picture;
}

}  // namespace

io::Picture plot_first_mask(const PatternView& stack, std::int64_t items) {
  const auto rows = static_cast<Index>(stack.rows / std::max<std::int64_t>(items, 1));
  const PatternView mask = stack.first_rows(rows);
  io::Picture picture = titled(fmt::format("{} queries x {} keys{}", rows, mask.cols,
                                           items > 1 ? fmt::format(", first of {}", items) : ""));
  picture.text(kLeft, kTop - kHeading, fmt::format("{} pairs", mask.columns.size()));
  draw_mask(picture, {kLeft, kTop, kSide, kSide}, mask, kColours[0]);

  std::vector<Index> loads = column_counts(mask);
  const Index top = loads.empty() ? 0 : std::ranges::max(loads);
  const auto chart = [&](int y, const std::string& heading) {
    picture.text(2 * kLeft + kSide, y - kHeading, heading);
    draw_loads(picture, {2 * kLeft + kSide, y, kSide, kChart}, loads, top, kColours[0]);
  };
  chart(kTop, fmt::format("Loads from {} to {}", loads.empty() ? 0 : std::ranges::min(loads), top));
  std::ranges::sort(loads, std::greater());
  chart(kTop + kSide - kChart, "The same, busiest key first");
  return picture;
}

io::Picture plot_partition(const PartitionOptions& options, const PartitionResult& result) {
  const Offset count = std::ssize(result.classes);
  io::Picture picture = titled(fmt::format("{} edges on {} points, in {} classes", count,
                                           options.points, options.sizes.size()));
  const Offset drawn = std::min(count, kMostEdgesDrawn);
  constexpr int kAcross = kWidth - 2 * kLeft;
  picture.text(
      kLeft, kTop - kHeading,
      fmt::format("The first {} edges, a column each. Classes alternate in colour", drawn));
  const auto scaled = [](Offset at, Offset all, int pixels) {
    return static_cast<int>(at * pixels / all);
  };
  for (Offset edge = 0, shade = 0; edge < drawn; ++edge) {
    shade += edge > 0 && result.classes[edge] != result.classes[edge - 1] ? 1 : 0;
    const io::Colour colour = kColours.at(shade % 2);
    const int x = scaled(edge, drawn, kAcross);
    const int width = scaled(edge + 1, drawn, kAcross) - x;
    picture.fill({kLeft + x, kTop, width, kSide}, colour, 0.08);
    for (const Index point : std::span(result.edges).subspan(edge * options.width, options.width)) {
      const int y = scaled(point, options.points, kSide);
      const int height = std::max(2, scaled(point + 1, options.points, kSide) - y - 1);
      picture.fill({kLeft + x, kTop + y, width - 1, height}, colour);
    }
  }
  picture.text(kLeft - kLabelGap, kTop, "0", Align::right);
  picture.text(kLeft - kLabelGap, kTop + kSide / 2, "point", Align::right);
  picture.text(kLeft - kLabelGap, kTop + kSide - 14, std::to_string(options.points - 1),
               Align::right);
  picture.text(kWidth / 2, kTop + kSide + kLabelGap, "edge", Align::centre);
  return picture;
}

}  // namespace maskopt::cli
