#include "transport_plot.hpp"

#include <algorithm>

#include "panels.hpp"

namespace maskopt::cli {
namespace {

// The layout, in pixels.
constexpr int kSide = 512;
constexpr int kLeft = 110;
constexpr int kTop = 104;
constexpr int kTitleY = 20;
constexpr int kTitleScale = 3;
constexpr int kHeading = 30;
constexpr int kChartHeight = 216;
constexpr int kWidth = 2 * (kLeft + kSide) + 40;
constexpr int kHeight = kTop + kSide + 44;

std::vector<double> first_item_column(const Trace& trace, const char* name) {
  const auto column = std::ranges::find(trace.columns, name) - trace.columns.begin();
  std::vector<double> values;
  for (const Trace::Row& row : trace.rows) {
    if (row.item == 0) values.push_back(row.values[column]);
  }
  return values;
}

}  // namespace

io::Picture plot_transport(const TransportResult& result, Index rows, const std::string& title) {
  io::Picture picture(kWidth, kHeight);
  picture.text(kWidth / 2, kTitleY, title, io::Picture::Align::centre, kTitleScale);
  picture.text(kLeft, kTop - kHeading, "The plan");
  draw_mask(picture, {kLeft, kTop, kSide, kSide}, result.plan.view().first_rows(rows), kBlue,
            result.mass);
  const auto chart = [&](int y, const char* heading, const char* column) {
    picture.text(2 * kLeft + kSide, y - kHeading, heading);
    draw_history(picture, {2 * kLeft + kSide, y, kSide, kChartHeight},
                 first_item_column(result.trace, column), kOrange);
  };
  chart(kTop, "Marginal residual", "primal_residual");
  chart(kTop + kSide - kChartHeight, "Duality gap", "gap");
  return picture;
}

}  // namespace maskopt::cli
