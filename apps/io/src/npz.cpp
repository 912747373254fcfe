#include "npz.hpp"

#include <fmt/format.h>
#include <zip.h>

#include <array>

#include "bytes.hpp"
#include "maskopt/io/read.hpp"
#include "support.hpp"

namespace maskopt::io {
namespace {

constexpr std::string_view kSuffix = ".npy";
// A fixed date (in 1980, where ZIP's dates begin) makes equal results equal files.
constexpr time_t kMemberTime = 315'662'400;

zip_buffer_fragment_t fragment(std::string_view bytes) {
  // libzip asks for a mutable pointer, but only reads through it.
  return {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
}

ZipHandle open_archive(std::string_view file) {
  zip_source_t* source = zip_source_buffer_create(file.data(), file.size(), 0, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  ZipHandle archive(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (archive) return archive;
  zip_source_free(source);
  refuse("{}", file.starts_with("PK") ? "is damaged or cut short" : "is not a .npz archive");
}

}  // namespace

NpzReader::NpzReader(const std::string& path, std::stop_token stop)
    : file_(map_file(path)), archive_(open_archive(view_of(file_))), stop_(std::move(stop)) {
  for (zip_int64_t at = 0; at < zip_get_num_entries(archive_.get(), 0); ++at) {
    const char* stored = zip_get_name(archive_.get(), at, 0);
    std::string_view name = stored == nullptr ? "" : stored;
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    names_.emplace_back(name);
  }
}

bool NpzReader::has(const std::string& name) const {
  return std::find(names_.begin(), names_.end(), name) != names_.end();
}

Shared<char> NpzReader::bytes(const std::string& name) const {
  if (!has(name)) refuse("has no member '{}', only: {}", name, fmt::join(names_, ", "));
  // Of two members with one name, NumPy reads the later.
  const auto at = names_.rend() - std::find(names_.rbegin(), names_.rend(), name) - 1;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(archive_.get(), at, 0), zip_fclose);
  zip_stat_t stat{};
  if (!member || zip_stat_index(archive_.get(), at, 0, &stat) != 0) {
    refuse("member '{}' cannot be read: {}", name, zip_strerror(archive_.get()));
  }
  const std::size_t most = std::min<std::size_t>(stat.comp_size, file_.size());
  if ((stat.comp_method == ZIP_CM_STORE && stat.size > most) ||
      (stat.comp_method == ZIP_CM_DEFLATE && stat.size / kMostDeflated > most)) {
    refuse("member '{}' is damaged: it claims {} bytes, which the file cannot hold", name,
           stat.size);
  }
  const Buffer<char> data(stat.size);
  std::size_t size = 0;
  while (size < data.size()) {
    check_stop(stop_);
    const zip_int64_t count =
        zip_fread(member.get(), &data[size], std::min(kPieceBytes, data.size() - size));
    if (count <= 0) break;
    size += count;
  }
  // libzip compares the checksum only when a read meets the end.
  if (char beyond = 0; size < data.size() || zip_fread(member.get(), &beyond, 1) != 0) {
    refuse("member '{}' is damaged: its length or checksum is wrong", name);
  }
  return data.share();
}

Array NpzReader::array(const std::string& name) const {
  const Shared<char> member = bytes(name);
  try {
    return parse_npy(member);
  } catch (const std::invalid_argument& error) {
    refuse("member '{}' {}", name, error.what());
  }
}

void write_npz(const StagedFile& file, std::span<const NpzMember> members) {
  std::stop_token stop = file.options().stop;
  ZipHandle archive(zip_open(file.draft(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) file.fail("the archive cannot be created");
  for (const NpzMember& member : members) {
    const std::array fragments{fragment(member.header), fragment(member.data)};
    zip_source_t* source =
        zip_source_buffer_fragment(archive.get(), fragments.data(), member.data.empty() ? 1 : 2, 0);
    const zip_int64_t at =
        zip_file_add(archive.get(), (member.name + std::string(kSuffix)).c_str(), source, 0);
    if (at < 0) {
      zip_source_free(source);
      file.fail(zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), at, ZIP_CM_STORE, 0);
    zip_file_set_mtime(archive.get(), at, kMemberTime, 0);
  }
  const auto stopped = [](zip_t* /*archive*/, void* token) {
    return static_cast<std::stop_token*>(token)->stop_requested() ? 1 : 0;
  };
  zip_register_cancel_callback_with_state(archive.get(), stopped, nullptr, &stop);
  zip_t* closing = archive.release();
  if (zip_close(closing) == 0) return;
  archive.reset(closing);  // Only a close that succeeds frees the archive.
  check_stop(stop);
  file.fail(zip_strerror(archive.get()));
}

}  // namespace maskopt::io
