// A .gz file is one gzip member (RFC 1952), whose pieces are deflated apart and end on whole bytes.
#include "stream.hpp"

#include <zlib.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "maskopt/linalg/team.hpp"
#include "support.hpp"

namespace maskopt::io {
namespace {

using namespace std::string_view_literals;

// Deflate, with no name or date, so that equal results are equal files.
constexpr std::string_view kGzipHeader = "\x1F\x8B\x08\0\0\0\0\0\0\xFF"sv;
constexpr std::string_view kEmptyLastBlock = "\x03\0"sv;
// Small enough to stay in the cache until it is written.
constexpr std::size_t kPrintedBytes = std::size_t{1} << 18;
// Evens out the threads' work between two writes.
constexpr int kPiecesPerThread = 4;

}  // namespace

struct Stream::Piece {
  Text text;
  std::vector<char> packed;
  uLong checksum = 0;
};

Stream::Stream(const StagedFile& file)
    : file_(file),
      handle_(std::fopen(file.draft(), "wb"), std::fclose),
      gzip_(is_gzip(file.path())) {
  if (!handle_) file_.fail(std::generic_category().message(errno));
  if (gzip_) put(kGzipHeader);
}

void Stream::write(std::string_view bytes) {
  if (!gzip_) return put(bytes);
  write_records(std::ssize(bytes), 1, [&](Offset begin, Offset end, Text& text) {
    text.append(bytes.substr(begin, end - begin));
  });
}

void Stream::write_records(Offset count, std::size_t usual_bytes, const Print& print) {
  const auto step = static_cast<Offset>(std::max<std::size_t>(kPrintedBytes / usual_bytes, 1));
  const auto write_all = [&](const linalg::Team& team) {
    std::vector<Piece> pieces(team.threads() * kPiecesPerThread);
    for (Offset first = 0; first < count; first += step * std::ssize(pieces)) {
      const auto used =
          static_cast<int>(std::min(std::ssize(pieces), (count - first - 1) / step + 1));
      team.run(used, [&](int at) {
        pieces[at].text.clear();
        print(first + at * step, std::min(first + (at + 1) * step, count), pieces[at].text);
        if (gzip_) pack(pieces[at]);
      });
      for (const Piece& piece : std::span(pieces).first(used)) {
        if (!gzip_) {
          put({piece.text.data(), piece.text.size()});
          continue;
        }
        put({piece.packed.data(), piece.packed.size()});
        checksum_ =
            crc32_combine(checksum_, piece.checksum, static_cast<z_off_t>(piece.text.size()));
        size_ += piece.text.size();
      }
    }
  };
  const WriteOptions& options = file_.options();
  linalg::Team::assemble(
      count > step ? options.threads : 1, [&] { check_stop(options.stop); }, write_all);
}

void Stream::close() {
  if (gzip_) {
    std::string trailer(kEmptyLastBlock);
    for (const std::uint32_t word : {checksum_, size_}) {
      for (int byte = 0; byte < 4; ++byte) trailer += static_cast<char>(word >> (8 * byte));
    }
    put(trailer);
  }
  if (std::fclose(handle_.release()) != 0) file_.fail(std::generic_category().message(errno));
}

void Stream::pack(Piece& piece) const {
  constexpr int kMemoryLevel = 8;          // zlib's default.
  constexpr std::size_t kFlushBytes = 16;  // Which deflateBound leaves out.
  z_stream state{};
  if (deflateInit2(&state, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&state, deflateEnd);
  piece.packed.resize(deflateBound(&state, piece.text.size()) + kFlushBytes);
  state.next_in = reinterpret_cast<Bytef*>(piece.text.data());
  state.avail_in = piece.text.size();
  state.next_out = reinterpret_cast<Bytef*>(piece.packed.data());
  state.avail_out = piece.packed.size();
  piece.checksum = crc32(0, state.next_in, state.avail_in);
  if (deflate(&state, Z_SYNC_FLUSH) != Z_OK || state.avail_out == 0) file_.fail("zlib failed");
  piece.packed.resize(state.total_out);
}

void Stream::put(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    check_stop(file_.options().stop);
    const std::string_view piece = bytes.substr(at, kPieceBytes);
    if (std::fwrite(piece.data(), 1, piece.size(), handle_.get()) != piece.size()) {
      file_.fail(std::generic_category().message(errno));
    }
  }
}

}  // namespace maskopt::io
