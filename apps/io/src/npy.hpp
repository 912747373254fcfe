// NumPy's .npy format, versions 1 to 3. parse_npy itself is public, in read.hpp.
#pragma once

#include <string>
#include <string_view>

#include "maskopt/io/array.hpp"

namespace maskopt::io {

/// The value of an array that holds one ASCII string.
std::string parse_npy_string(const Shared<char>& bytes);

/// What precedes the elements of a C-order array. `type` is such as "f8", in native byte order.
std::string npy_header(std::string_view type, const Shape& shape);
std::string npy_header(const Array& array);

}  // namespace maskopt::io
