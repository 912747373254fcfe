// Charts that pictures of results are made from. Labels go just outside the box given.
#pragma once

#include <span>

#include "maskopt/graph/pattern.hpp"
#include "maskopt/io/picture.hpp"

namespace maskopt::cli {

constexpr io::Colour kBlue{20, 85, 160};
constexpr io::Colour kOrange{190, 70, 20};
constexpr io::Colour kFrame{150, 155, 165};

/// Queries downwards and keys across, darker where more of the pairs under a pixel are chosen,
/// or where they hold more of `weights`.
void draw_mask(io::Picture& picture, io::Box box, const PatternView& mask, io::Colour colour,
               std::span<const double> weights = {});

/// A dot for each positive value, on a logarithmic scale.
void draw_history(io::Picture& picture, io::Box box, std::span<const double> values,
                  io::Colour colour);

/// A bar for each key on a scale from 0 to `top`. Keys that share a pixel show their largest load.
void draw_loads(io::Picture& picture, io::Box box, std::span<const Index> loads, Index top,
                io::Colour colour);

}  // namespace maskopt::cli
