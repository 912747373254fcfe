#pragma once

#include <fmt/compile.h>
#include <fmt/format.h>

#include <cstdio>
#include <functional>
#include <memory>

#include "bytes.hpp"
#include "maskopt/io/staged_file.hpp"

namespace maskopt::io {

using Text = fmt::memory_buffer;

template <class Form, class... Args>
void print(Text& text, const Form& form, const Args&... args) {
  fmt::format_to(fmt::appender(text), form, args...);
}

/// Fills a file from start to end, and compresses it if the name ends in .gz.
class Stream {
 public:
  /// Appends the records from `begin` to `end` to an empty text.
  using Print = std::function<void(Offset begin, Offset end, Text& text)>;

  explicit Stream(const StagedFile& file);

  void write(std::string_view bytes);
  /// Prints and compresses pieces in parallel. `usual_bytes`, of one record, sets their size.
  void write_records(Offset count, std::size_t usual_bytes, const Print& print);
  void close();

 private:
  struct Piece;
  void pack(Piece& piece) const;
  void put(std::string_view bytes);

  const StagedFile& file_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> handle_;
  bool gzip_;
  /// Of the bytes before compression, as gzip's trailer wants them.
  std::uint32_t checksum_ = 0;
  std::uint32_t size_ = 0;
};

inline char delimiter_of(Format format) {
  if (format == Format::csv) return ',';
  return format == Format::tsv ? '\t' : ' ';
}

}  // namespace maskopt::io
