#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "maskopt/io/staged_file.hpp"

namespace maskopt::io {

struct Colour {
  std::uint8_t red = 0;
  std::uint8_t green = 0;
  std::uint8_t blue = 0;
};

/// In pixels from the top left corner.
struct Box {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
};

/// A white canvas. What falls outside it is clipped.
class Picture {
 public:
  enum class Align { left, centre, right };

  Picture(int width, int height);

  /// `opacity` runs from 0 to 1.
  void fill(Box box, Colour colour, double opacity = 1);
  /// One line of ASCII below `y`, with capitals 7 × `scale` pixels tall.
  void text(int x, int y, std::string line, Align align = Align::left, int scale = 2);
  void write_png(const StagedFile& file) const;

 private:
  int width_;
  int height_;
  std::vector<Colour> pixels_;
};

/// Throws std::invalid_argument unless a picture can be written there.
void check_picture_path(const std::string& path);

}  // namespace maskopt::io
