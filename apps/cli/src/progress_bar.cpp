#include "progress_bar.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>

namespace maskopt::cli {
namespace {

// Shorter work would only make the bar flicker.
constexpr double kQuietSeconds = 0.5;
constexpr int kCells = 30;
constexpr const char* kEraseLine = "\r\x1b[K";

class Bar {
 public:
  ~Bar() {
    if (drawn_) std::fputs(kEraseLine, stderr);
  }

  void draw(const Progress& progress) {
    if (progress.seconds < kQuietSeconds) return;
    const double done = std::clamp(progress.fraction, 0.0, 1.0);
    fmt::print(stderr, "{}[{:<{}}] {:3.0f}% {:.0f} s  {} ", kEraseLine,
               std::string(static_cast<std::size_t>(done * kCells), '#'), kCells, 100 * done,
               progress.seconds, progress.stage);
    drawn_ = true;
  }

 private:
  bool drawn_ = false;
};

}  // namespace

ProgressCallback progress_bar() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [bar = std::make_shared<Bar>()](const Progress& progress) { bar->draw(progress); };
}

}  // namespace maskopt::cli
