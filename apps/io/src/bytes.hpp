// From a file's name to its format and its bytes.
#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "maskopt/io/array.hpp"

namespace maskopt::io {

enum class Format { npy, npz, matrix_market, csv, tsv, txt, unknown };

constexpr std::string_view kKnownExtensions =
    ".npy, .npz, .mtx, .csv, .tsv or .txt (the last four also with .gz)";

/// Compressed data is handled in pieces of this size, so that a stop is noticed in milliseconds.
constexpr std::size_t kPieceBytes = std::size_t{1} << 20;

/// Deflate cannot shrink anything by more than this factor.
constexpr std::size_t kMostDeflated = 1032;

/// The `maskopt_format` member of every .npz result.
constexpr std::int64_t kResultFormat = 1;

Format format_of(std::string_view path);
bool is_gzip(std::string_view path);

inline bool is_delimited(Format format) {
  return format == Format::csv || format == Format::tsv || format == Format::txt;
}

inline std::string_view view_of(const Shared<char>& bytes) { return {bytes.data(), bytes.size()}; }

/// As std::count, and several times faster.
std::size_t count_bytes(std::string_view text, char wanted);

Shared<char> map_file(const std::string& path);

/// The file unpacked, as UTF-8 with no byte-order mark, and with lines that end in LF or CRLF.
Shared<char> read_text(const std::string& path, const std::stop_token& stop);

}  // namespace maskopt::io
