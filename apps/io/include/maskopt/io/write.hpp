// Writing results. The extension chooses the format, and a failure is a std::runtime_error.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "maskopt/io/array.hpp"
#include "maskopt/io/staged_file.hpp"
#include "maskopt/solvers/outcome.hpp"

namespace maskopt::io {

/// The arrays of a .npz result, by name.
using Members = std::map<std::string, Array>;

/// These throw std::invalid_argument if the writer below would not take the path.
void check_mask_path(const std::string& path);
void check_trace_path(const std::string& path);
/// Throws std::invalid_argument unless the path is empty or has that extension.
void check_extension(const std::string& path, std::string_view extension);

/// `shape` is [batch..., rows, cols], which only .npy keeps: other formats stack a batch by rows,
/// and .npz notes its axes in the member `batch_shape`. Only .npz keeps `members`.
void write_mask(const StagedFile& file, const PatternView& mask, const Shape& shape,
                const Members& members = {});

/// As write_mask, with a float64 mass on each pair.
void write_plan(const StagedFile& file, const PatternView& plan, std::span<const double> mass,
                const Shape& shape, const Members& members = {});

void write_trace(const StagedFile& file, const Trace& trace);

/// A .npz archive of these and `maskopt_format`.
void write_result(const StagedFile& file, const Members& members);

void write_npy(const StagedFile& file, const Array& array);

}  // namespace maskopt::io
