// What the public readers share. Unlike theirs, these errors do not name the file.
#pragma once

#include <string>

#include "maskopt/io/read.hpp"

namespace maskopt::io {

/// Any format. Delimited text is a dense table.
Matrix read_any(const std::string& path, const ReadOptions& options);

/// One matrix whose shape is not known beforehand. Delimited text may be an edge list.
Matrix read_two_axes(const std::string& path, bool is_mask, const ReadOptions& options);

}  // namespace maskopt::io
