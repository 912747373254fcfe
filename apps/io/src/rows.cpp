#include "rows.hpp"

#include <cstring>
#include <exception>

#include "bytes.hpp"
#include "line_parser.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt::io {
namespace {

/// Whole lines that one thread parses, and what it finds.
struct Chunk {
  std::string_view text;
  std::size_t first_row = 0;  ///< Before any line is skipped.
  std::size_t lines = 0;
  std::vector<std::int64_t> skipped_lines;
  bool has_empty_cells = false;
  std::exception_ptr error;
};

std::vector<Chunk> split_chunks(std::string_view body) {
  std::vector<Chunk> chunks;
  while (!body.empty()) {
    // A last line without a line feed is a chunk of its own.
    std::size_t last = body.find('\n', kPieceBytes);
    if (last == std::string_view::npos) last = std::min(body.rfind('\n'), body.size() - 1);
    const std::size_t size = last + 1;
    chunks.push_back({body.substr(0, size)});
    body.remove_prefix(size);
  }
  return chunks;
}

std::size_t count_lines(std::string_view text) {
  return count_bytes(text, '\n') + (text.ends_with('\n') ? 0 : 1);
}

void parse_chunk(Chunk& chunk, const LineParser& parser, const Rows& rows) {
  std::string_view rest = chunk.text;
  for (std::size_t row = chunk.first_row; !rest.empty(); ++row) {
    const auto room = rows.values.subspan(row * rows.columns);
    row += parser.take_plain_lines(rest, room, chunk.has_empty_cells);
    if (rest.empty()) return;
    const std::string_view text = take_line(rest);
    const std::int64_t line = rows.first_line + static_cast<std::int64_t>(row);
    if (parser.skips(text, line)) {
      chunk.skipped_lines.push_back(line);
    } else if (parser.parse(text, line, rows.row(row))) {
      chunk.has_empty_cells = true;
    }
  }
}

/// Runs `work` on each chunk, and then throws the error that comes first in the file.
template <class Work>
void for_each_chunk(std::vector<Chunk>& chunks, const ReadOptions& options, const Work& work) {
  const auto count = static_cast<int>(chunks.size());
  const auto task = [&](int at) {
    try {
      work(chunks[at]);
    } catch (...) {
      chunks[at].error = std::current_exception();
    }
  };
  linalg::Team::assemble(
      count > 2 ? options.threads : 1, [&] { check_stop(options.stop); },
      [&](const linalg::Team& team) { team.run(count, task); });
  for (const Chunk& chunk : chunks) {
    if (chunk.error) std::rethrow_exception(chunk.error);
  }
}

}  // namespace

std::int64_t Rows::line(std::size_t i) const {
  std::int64_t line = first_line + static_cast<std::int64_t>(i);
  for (const std::int64_t skipped : skipped_lines) line += skipped <= line ? 1 : 0;
  return line;
}

void Rows::keep_columns(std::size_t first, std::size_t kept) {
  if (kept == columns) return;
  for (std::size_t i = 0; i < count; ++i) {
    std::memmove(values.data() + i * kept, row(i).data() + first, kept * sizeof(double));
  }
  columns = kept;
}

Rows parse_rows(std::string_view body, const Layout& layout, const ReadOptions& options) {
  std::vector<Chunk> chunks = split_chunks(body);
  for_each_chunk(chunks, options, [](Chunk& chunk) { chunk.lines = count_lines(chunk.text); });
  Rows rows{.columns = layout.columns, .first_line = layout.first_line};
  for (Chunk& chunk : chunks) {
    chunk.first_row = rows.count;
    rows.count += chunk.lines;
  }
  rows.values = Buffer<double>(rows.count * rows.columns);
  const LineParser parser(layout, body, options.stop);
  for_each_chunk(chunks, options, [&](Chunk& chunk) { parse_chunk(chunk, parser, rows); });
  std::vector<std::int64_t> skipped;
  for (const Chunk& chunk : chunks) {
    skipped.insert(skipped.end(), chunk.skipped_lines.begin(), chunk.skipped_lines.end());
    rows.has_empty_cells = rows.has_empty_cells || chunk.has_empty_cells;
  }
  if (!skipped.empty()) {
    auto next = skipped.begin();
    rows.remove_rows([&](std::size_t /*i*/, std::int64_t line) {
      const bool found = next != skipped.end() && *next == line;
      if (found) ++next;
      return found;
    });
  }
  return rows;
}

}  // namespace maskopt::io
