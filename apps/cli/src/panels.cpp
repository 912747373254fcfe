#include "panels.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace maskopt::cli {
namespace {

using Align = io::Picture::Align;

// The first key is often the busiest, and must not merge with the frame.
constexpr int kInset = 4;
constexpr int kGap = 10;
constexpr int kTextHeight = 14;

/// Divides `items` among at most `pixels` bins, each a whole number of pixels wide.
struct Bins {
  Bins(std::int64_t items, int pixels)
      : items(items), pixels(pixels), count(std::min<std::int64_t>(items, pixels)) {}
  [[nodiscard]] std::int64_t of(std::int64_t item) const { return item * count / items; }
  [[nodiscard]] std::int64_t size(std::int64_t bin) const { return first(bin + 1) - first(bin); }
  [[nodiscard]] std::int64_t first(std::int64_t bin) const {
    return (bin * items + count - 1) / count;
  }
  [[nodiscard]] int start(std::int64_t bin) const { return static_cast<int>(bin * pixels / count); }
  [[nodiscard]] int length(std::int64_t bin) const { return start(bin + 1) - start(bin); }

  std::int64_t items;
  int pixels;
  std::int64_t count;
};

std::string last_of(std::int64_t count) { return count > 0 ? std::to_string(count - 1) : ""; }

void draw_axes(io::Picture& picture, io::Box box, std::int64_t keys, const std::string& top,
               const std::string& middle, const std::string& bottom, const char* across = "key") {
  const auto [x, y, width, height] = box;
  const io::Box frame{x - kInset, y - kInset, width + 2 * kInset, height + 2 * kInset};
  for (const int edge : {0, 1}) {
    picture.fill({frame.x, frame.y + edge * (frame.height - 1), frame.width, 1}, kFrame);
    picture.fill({frame.x + edge * (frame.width - 1), frame.y, 1, frame.height}, kFrame);
  }
  picture.text(x - kGap, y, top, Align::right);
  picture.text(x - kGap, y + (height - kTextHeight) / 2, middle, Align::right);
  picture.text(x - kGap, y + height - kTextHeight, bottom, Align::right);
  picture.text(x, y + height + kGap, "0");
  picture.text(x + width / 2, y + height + kGap, across, Align::centre);
  picture.text(x + width, y + height + kGap, last_of(keys), Align::right);
}

}  // namespace

void draw_mask(io::Picture& picture, io::Box box, const PatternView& mask, io::Colour colour,
               std::span<const double> weights) {
  const Bins down(mask.rows, box.height);
  const Bins across(mask.cols, box.width);
  std::vector<double> share(down.count * across.count);
  for (Index row = 0; row < mask.rows; ++row) {
    for (Offset e = mask.row_start[row]; e < mask.row_start[row + 1]; ++e) {
      share[down.of(row) * across.count + across.of(mask.columns[e])] +=
          weights.empty() ? 1 : weights[e];
    }
  }
  double densest = 0;
  for (std::int64_t bin = 0; bin < std::ssize(share); ++bin) {
    share[bin] /=
        static_cast<double>(down.size(bin / across.count) * across.size(bin % across.count));
    densest = std::max(densest, share[bin]);
  }
  for (std::int64_t bin = 0; bin < std::ssize(share); ++bin) {
    if (share[bin] == 0) continue;
    const std::int64_t y = bin / across.count;
    const std::int64_t x = bin % across.count;
    // The root keeps a lone pair visible beside a dense column.
    picture.fill({box.x + across.start(x), box.y + down.start(y), across.length(x), down.length(y)},
                 colour, std::sqrt(share[bin] / densest));
  }
  draw_axes(picture, box, mask.cols, "0", weights.empty() ? "query" : "source", last_of(mask.rows),
            weights.empty() ? "key" : "target");
}

void draw_history(io::Picture& picture, io::Box box, std::span<const double> values,
                  io::Colour colour) {
  constexpr int kDot = 5;
  std::vector<std::pair<double, double>> dots;
  for (std::size_t step = 0; step < values.size(); ++step) {
    if (values[step] > 0 && std::isfinite(values[step]))
      dots.emplace_back(std::log10(values[step]), step);
  }
  const int top = dots.empty() ? 0 : static_cast<int>(std::floor(std::ranges::max(dots).first)) + 1;
  const int bottom = dots.empty() ? -1 : static_cast<int>(std::floor(std::ranges::min(dots).first));
  const double last = std::max(1.0, static_cast<double>(values.size()) - 1);
  for (const auto& [power, step] : dots) {
    picture.fill({box.x + static_cast<int>(step / last * (box.width - kDot)),
                  box.y + static_cast<int>((top - power) / (top - bottom) * (box.height - kDot)),
                  kDot, kDot},
                 colour);
  }
  draw_axes(picture, box, std::ssize(values), "1e" + std::to_string(top), "",
            "1e" + std::to_string(bottom), "step");
}

void draw_loads(io::Picture& picture, io::Box box, std::span<const Index> loads, Index top,
                io::Colour colour) {
  const Bins across(std::ssize(loads), box.width);
  for (std::int64_t bin = 0; bin < across.count; ++bin) {
    const auto keys = loads.subspan(across.first(bin), across.size(bin));
    const double load = *std::max_element(keys.begin(), keys.end());
    const auto height = static_cast<int>(std::ceil(box.height * load / std::max(top, 1)));
    picture.fill(
        {box.x + across.start(bin), box.y + box.height - height, across.length(bin), height},
        colour);
  }
  draw_axes(picture, box, std::ssize(loads), std::to_string(top), "load", "0");
}

}  // namespace maskopt::cli
