#include "bytes.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "support.hpp"

namespace maskopt::io {
namespace {

// A gzip file does not say how large it is, so only limits keep a small one from filling memory.
constexpr std::size_t kMaxUnpackedBytes = std::size_t{2} << 30;
constexpr std::size_t kMaxCompression = 100;
constexpr std::size_t kAnyCompressionBytes = std::size_t{256} << 20;
// Numbers as text shrink by 2 to 3 times, so a buffer of this many times the file seldom grows.
constexpr std::size_t kUsualCompression = 4;

[[noreturn]] void refuse_with(int error) {
  refuse("cannot be read: {}", std::generic_category().message(error));
}

std::size_t regular_file_size(const std::string& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) refuse_with(error.value());
  if (!is_regular_file(status)) refuse("is not a regular file");
  const std::size_t size = std::filesystem::file_size(path);
  if (size == 0) refuse("is empty");
  return size;
}

Shared<char> gunzip(const std::string& path, const std::stop_token& stop) {
  Buffer<char> text(std::min(kUsualCompression * regular_file_size(path), kMaxUnpackedBytes) +
                    kPieceBytes);
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) refuse_with(errno);
  gzbuffer(file.get(), kPieceBytes / kUsualCompression);
  std::size_t size = 0;
  for (int count = 1; count > 0; size += std::max(count, 0)) {
    check_stop(stop);
    if (size > kMaxUnpackedBytes) refuse("unpacks to more than 2 GiB; unpack it with gunzip first");
    if (size > kAnyCompressionBytes && size > kMaxCompression * gzoffset(file.get())) {
      refuse(
          "unpacks to more than 256 MiB at over 100 times its size; unpack it with gunzip first");
    }
    if (size + kPieceBytes > text.size()) {
      const Buffer<char> larger(std::min(2 * text.size(), kMaxUnpackedBytes + kPieceBytes));
      std::copy_n(text.begin(), size, larger.begin());
      text = larger;
    }
    count = gzread(file.get(), &text[size], kPieceBytes);
  }
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error != Z_OK) refuse("is damaged or cut short: it cannot be unpacked");
  return {text.first(size), text.share().owner()};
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
  return {text.first(text.size() - to_left), text.share().owner()};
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

Shared<char> map_file(const std::string& path) {
  const std::size_t size = regular_file_size(path);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) refuse_with(errno);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int error = errno;
  close(descriptor);
  if (memory == MAP_FAILED) refuse_with(error);  // NOLINT(performance-no-int-to-ptr)
  return {{static_cast<const char*>(memory), size},
          std::shared_ptr<void>(memory, [size](void* mapped) { munmap(mapped, size); })};
}

Shared<char> read_text(const std::string& path, const std::stop_token& stop) {
  Shared<char> bytes = is_gzip(path) ? gunzip(path, stop) : map_file(path);
  if (view_of(bytes).starts_with("\xFF\xFE") || view_of(bytes).starts_with("\xFE\xFF")) {
    bytes = from_utf16(bytes);
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  while (view_of(bytes).starts_with(kByteOrderMark)) {
    bytes = {bytes.subspan(kByteOrderMark.size()), bytes.owner()};
  }
  const std::string_view text = view_of(bytes);
  if (text.substr(0, kPieceBytes).find('\0') != std::string_view::npos) {
    refuse("holds zero bytes, so it is not UTF-8 text; export it again as CSV in UTF-8");
  }
  const std::string_view first_line = text.substr(0, text.find('\n'));
  if (first_line.find('\r') >= first_line.find_last_not_of('\r')) return bytes;
  const Buffer<char> with_line_feeds(text.size());
  std::replace_copy(text.begin(), text.end(), with_line_feeds.begin(), '\r', '\n');
  return with_line_feeds.share();
}

}  // namespace maskopt::io
