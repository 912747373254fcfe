// The names that the manual's C++ examples take for granted.
#pragma once

#include <iostream>
#include <maskopt/maskopt.hpp>
#include <span>
#include <vector>

/// Examples take a mask as a Pattern or as its view.
struct Mask : maskopt::Pattern {
  operator maskopt::PatternView() const { return view(); }
};

struct Inputs {
  static constexpr int kSide = 128;
  static constexpr int kWidth = 64;
  using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  Rows scores = Rows::Random(kSide, kSide);
  Rows cost = scores;
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Random(8, 8);
  Rows q = Rows::Random(kSide, kWidth);
  Rows k = Rows::Random(kSide, kWidth);
  std::span<const float> query{q.data(), kWidth};
  std::span<const float> key{k.data(), kWidth};
  maskopt::MatrixView x{q.data(), kSide, 3, kWidth};
  maskopt::MatrixView y{k.data(), kSide, 3, kWidth};
  std::vector<double> a = std::vector<double>(kSide, 1);
  std::vector<double> b = a;
  Mask mask{maskopt::top_w(scores, {.width = kWidth}).mask};
  Rows sums{kSide, kWidth};
  const float* values = k.data();
  float* out = sums.data();
};
