#include "block_plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "panels.hpp"

namespace maskopt::cli {
namespace {

// The layout, in pixels.
constexpr int kSide = 256;
constexpr int kGap = 24;
constexpr int kHeading = 24;
constexpr int kTop = 56;
constexpr int kAcross = 4;
constexpr Index kMostTerms = 14;

constexpr io::Colour kBlank{255, 255, 255};

/// A matrix summed over cells of at least one pixel.
struct Panel {
  Panel(std::string title, Offset rows, Offset cols)
      : title(std::move(title)),
        rows(rows),
        cols(cols),
        cells(Eigen::MatrixXd::Zero(std::min<Offset>(rows, kSide), std::min<Offset>(cols, kSide))) {
  }

  void add(Offset i, Offset j, double value) {
    cells(i * cells.rows() / rows, j * cells.cols() / cols) += value;
  }

  void add(std::span<const Index> down, std::span<const Index> across, double value) {
    std::map<Offset, double> heights;
    std::map<Offset, double> widths;
    for (const Index i : down) ++heights[i * cells.rows() / rows];
    for (const Index j : across) ++widths[j * cells.cols() / cols];
    for (const auto& [y, height] : heights) {
      for (const auto& [x, width] : widths) cells(y, x) += value * height * width;
    }
  }

  /// Cells hold unequal numbers of entries, so sums would show stripes.
  [[nodiscard]] Eigen::MatrixXd means() const {
    const auto shares = [](Offset items, Offset count) -> Eigen::VectorXd {
      Eigen::VectorXd sizes = Eigen::VectorXd::Zero(count);
      for (Offset item = 0; item < items; ++item) ++sizes[item * count / items];
      return sizes.cwiseInverse();
    };
    return shares(rows, cells.rows()).asDiagonal() * cells *
           shares(cols, cells.cols()).asDiagonal();
  }

  std::string title;
  Offset rows;
  Offset cols;
  Eigen::MatrixXd cells;
};

void draw(io::Picture& picture, int left, int top, const Panel& panel) {
  picture.text(left, top - kHeading, panel.title);
  picture.fill({left - 1, top - 1, kSide + 2, kSide + 2}, kFrame);
  picture.fill({left, top, kSide, kSide}, kBlank);
  const Eigen::MatrixXd means = panel.means();
  const double largest = means.size() > 0 ? means.cwiseAbs().maxCoeff() : 0;
  for (int y = 0; largest > 0 && y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      const double value = means(y * means.rows() / kSide, x * means.cols() / kSide);
      // The root keeps a lone entry visible beside a full block.
      picture.fill({left + x, top + y, 1, 1}, value > 0 ? kBlue : kOrange,
                   std::sqrt(std::abs(value) / largest));
    }
  }
}

io::Picture lay_out(const std::string& title, const std::vector<Panel>& panels) {
  const auto count = static_cast<int>(panels.size());
  constexpr int kWidth = kGap + kAcross * (kSide + kGap);
  constexpr int kRowHeight = kHeading + kSide + kGap;
  io::Picture picture(kWidth, kTop + (count + kAcross - 1) / kAcross * kRowHeight);
  picture.text(kWidth / 2, kGap - 6, title, io::Picture::Align::centre);
  for (int at = 0; at < count; ++at) {
    draw(picture, kGap + at % kAcross * (kSide + kGap), kTop + kHeading + at / kAcross * kRowHeight,
         panels[at]);
  }
  return picture;
}

Panel dense_panel(const char* title, const Eigen::MatrixXd& matrix) {
  Panel panel(title, matrix.rows(), matrix.cols());
  for (Offset j = 0; j < matrix.cols(); ++j) {
    for (Offset i = 0; i < matrix.rows(); ++i) panel.add(i, j, matrix(i, j));
  }
  return panel;
}

}  // namespace

io::Picture plot_plan(const BlockPlan& plan) {
  const BlockTerms& terms = plan.terms();
  std::vector<Panel> panels{{"The mask", plan.rows(), plan.cols()}};
  for (Index term = 0; term < terms.count(); ++term) {
    const bool rest = term + 1 == kMostTerms && terms.count() > kMostTerms;
    const std::string title =
        rest ? fmt::format("Terms {} to {}", term + 1, terms.count())
             : fmt::format("Term {} ({})", term + 1, terms.signs[term] > 0 ? '+' : '-');
    if (term < kMostTerms) panels.emplace_back(title, plan.rows(), plan.cols());
    for (auto r = static_cast<Index>(terms.term_start[term]); r < terms.term_start[term + 1]; ++r) {
      panels.back().add(terms.row_sides.row(r), terms.col_sides.row(r), terms.signs[term]);
    }
  }
  if (terms.residual_entries() > 0) panels.emplace_back("Residual", plan.rows(), plan.cols());
  for (Offset k = 0; k < terms.residual_entries(); ++k) {
    panels.back().add(terms.residual_rows[k], terms.residual_cols[k], terms.residual_values[k]);
  }
  for (const Panel& part : std::span(panels).subspan(1)) panels[0].cells += part.cells;
  return lay_out(fmt::format("{} x {}: {} terms, {} rectangles, {} row reads", plan.rows(),
                             plan.cols(), terms.count(), terms.rectangles(), plan.row_reads()),
                 panels);
}

io::Picture plot_factors(const Gamma2Result& result) {
  return lay_out(fmt::format("gamma2 lies between {:.6g} and {:.6g}", result.lower, result.upper),
                 {dense_panel("U", result.u), dense_panel("V", result.v),
                  dense_panel("Row weights", result.row_weights),
                  dense_panel("Column weights", result.col_weights.transpose())});
}

}  // namespace maskopt::cli
