#include "maskopt/io/picture.hpp"

#include <png.h>
#include <stb_easy_font.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "maskopt/io/write.hpp"

namespace maskopt::io {
namespace {

constexpr Colour kPaper{255, 255, 255};
constexpr Colour kInk{40, 44, 52};

/// stb_easy_font draws a letter as a few rectangles, each given by four of these, clockwise.
struct Vertex {
  float x, y, z;
  std::uint32_t colour;
};
constexpr std::size_t kMaxRectanglesPerLetter = 16;

}  // namespace

Picture::Picture(int width, int height)
    : width_(width), height_(height), pixels_(static_cast<std::size_t>(width) * height, kPaper) {}

void Picture::fill(Box box, Colour colour, double opacity) {
  const auto blend = [&](std::uint8_t below, std::uint8_t above) {
    return static_cast<std::uint8_t>(std::lround(below + opacity * (above - below)));
  };
  for (int y = std::max(box.y, 0); y < std::min(box.y + box.height, height_); ++y) {
    for (int x = std::max(box.x, 0); x < std::min(box.x + box.width, width_); ++x) {
      Colour& pixel = pixels_[static_cast<std::size_t>(y) * width_ + x];
      pixel = {blend(pixel.red, colour.red), blend(pixel.green, colour.green),
               blend(pixel.blue, colour.blue)};
    }
  }
}

void Picture::text(int x, int y, std::string line, Align align, int scale) {
  const int width = stb_easy_font_width(line.data()) * scale;
  if (align != Align::left) x -= align == Align::centre ? width / 2 : width;
  std::vector<std::array<Vertex, 4>> rectangles(line.size() * kMaxRectanglesPerLetter);
  rectangles.resize(stb_easy_font_print(0, 0, line.data(), nullptr, rectangles.data(),
                                        static_cast<int>(std::span(rectangles).size_bytes())));
  const auto pixels = [&](float length) { return static_cast<int>(length) * scale; };
  for (const auto& [first, second, opposite, fourth] : rectangles) {
    fill({x + pixels(first.x), y + pixels(first.y), pixels(opposite.x - first.x),
          pixels(opposite.y - first.y)},
         kInk);
  }
}

void Picture::write_png(const StagedFile& file) const {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width_),
                  .height = static_cast<png_uint_32>(height_),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  if (png_image_write_to_file(&image, file.draft(), 0, pixels_.data(), 0, nullptr) == 0) {
    file.fail(std::data(image.message));
  }
}

void check_picture_path(const std::string& path) {
  check_extension(path, ".png");
  check_writable(path);
}

}  // namespace maskopt::io
