#include "bytes.hpp"

#include <iconv.h>
#define ZLIB_CONST
#include <zlib.h>

#include <array>

#include "support.hpp"

namespace maskopt::io {
namespace {

// A gzip file does not say how large it is, so only limits keep a small one from filling memory.
constexpr std::size_t kMaxUnpackedBytes = std::size_t{2} << 30;
constexpr std::size_t kMaxCompression = 100;
constexpr std::size_t kAnyCompressionBytes = std::size_t{256} << 20;
// Numbers as text shrink by 2 to 3 times, so a buffer of this many times the file seldom grows.
constexpr std::size_t kUsualCompression = 4;

constexpr std::string_view kGzipMagic = "\x1F\x8B";

void refuse_expansion(std::size_t packed, std::size_t unpacked) {
  if (unpacked > kMaxUnpackedBytes)
    refuse("unpacks to more than 2 GiB; unpack it with gunzip first");
  if (unpacked > kAnyCompressionBytes && unpacked > kMaxCompression * packed) {
    refuse("unpacks to more than 256 MiB at over 100 times its size; unpack it with gunzip first");
  }
}

Shared<char> gunzip(std::string_view packed, const std::stop_token& stop) {
  constexpr int kWithGzipHeader = 16;
  z_stream state{};
  if (inflateInit2(&state, kWithGzipHeader + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&state, inflateEnd);
  Buffer<char> text(std::min(kUsualCompression * packed.size(), kMaxUnpackedBytes) + kPieceBytes);
  std::size_t size = 0;
  for (std::size_t taken = 0;;) {
    check_stop(stop);
    refuse_expansion(taken, size);
    if (size + kPieceBytes > text.size()) {
      const Buffer<char> larger(std::min(2 * text.size(), kMaxUnpackedBytes + kPieceBytes));
      std::copy_n(text.begin(), size, larger.begin());
      text = larger;
    }
    const std::string_view piece = packed.substr(taken, kPieceBytes);
    state.next_in = reinterpret_cast<const Bytef*>(piece.data());
    state.avail_in = piece.size();
    state.next_out = reinterpret_cast<Bytef*>(&text[size]);
    state.avail_out = kPieceBytes;
    const int status = inflate(&state, Z_NO_FLUSH);
    taken += piece.size() - state.avail_in;
    size += kPieceBytes - state.avail_out;
    if (status == Z_OK) continue;
    if (status != Z_STREAM_END) refuse("is damaged or cut short: it cannot be unpacked");
    // Joined files hold several members, and a tape pads the last with zeros.
    if (packed.find_first_not_of('\0', taken) == std::string_view::npos) break;
    inflateReset(&state);
  }
  return text.share().slice(0, size);
}

Shared<char> from_utf16(const Shared<char>& bytes) {
  std::string input(view_of(bytes));
  const Buffer<char> text(2 * input.size());
  char* from = input.data();
  char* to = text.data();
  std::size_t from_left = input.size();
  std::size_t to_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &from, &from_left, &to, &to_left);
  iconv_close(converter);
  if (from_left != 0) refuse("is not valid UTF-16; save it as UTF-8");
  return text.share().slice(0, text.size() - to_left);
}

}  // namespace

bool is_gzip(std::string_view path) { return lower_case(path).ends_with(".gz"); }

Format format_of(std::string_view path) {
  constexpr std::array<std::pair<std::string_view, Format>, 6> kFormats{{
      {".npy", Format::npy},
      {".npz", Format::npz},
      {".mtx", Format::matrix_market},
      {".csv", Format::csv},
      {".tsv", Format::tsv},
      {".txt", Format::txt},
  }};
  const bool packed = is_gzip(path);
  const std::string name = lower_case(packed ? path.substr(0, path.rfind('.')) : path);
  for (const auto& [extension, format] : kFormats) {
    const bool binary = format == Format::npy || format == Format::npz;
    if (name.ends_with(extension) && !(packed && binary)) return format;
  }
  return Format::unknown;
}

std::size_t count_bytes(std::string_view text, char wanted) {
  // A counter of one byte lets the compiler compare a full vector of bytes at once.
  constexpr std::size_t kRun = 240;
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); at += kRun) {
    std::uint8_t in_run = 0;
    for (const char c : text.substr(at, kRun)) in_run += c == wanted ? 1 : 0;
    count += in_run;
  }
  return count;
}

Shared<char> read_text(const std::string& path, const std::stop_token& stop) {
  Shared<char> bytes = map_file(path);
  if (view_of(bytes).starts_with(kGzipMagic)) bytes = gunzip(view_of(bytes), stop);
  if (view_of(bytes).starts_with("\xFF\xFE") || view_of(bytes).starts_with("\xFE\xFF")) {
    bytes = from_utf16(bytes);
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  while (view_of(bytes).starts_with(kByteOrderMark)) {
    bytes = bytes.slice(kByteOrderMark.size(), bytes.size() - kByteOrderMark.size());
  }
  const std::string_view text = view_of(bytes);
  if (text.substr(0, kPieceBytes).contains('\0')) {
    refuse("holds zero bytes, so it is not UTF-8 text; export it again as CSV in UTF-8");
  }
  const std::string_view first_line = text.substr(0, text.find('\n'));
  if (first_line.find('\r') >= first_line.find_last_not_of('\r')) return bytes;
  const Buffer<char> with_line_feeds(text.size());
  std::replace_copy(text.begin(), text.end(), with_line_feeds.begin(), '\r', '\n');
  return with_line_feeds.share();
}

}  // namespace maskopt::io
