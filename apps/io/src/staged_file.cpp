#include "maskopt/io/staged_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support.hpp"

namespace maskopt::io {
namespace fs = std::filesystem;
namespace {

fs::path resolve(const std::string& path) {
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) refuse("{}: cannot be written: {}", path, error.message());
  return target;
}

}  // namespace

void check_writable(const std::string& path) {
  const fs::path target = resolve(path);
  const bool exists = fs::exists(target);
  if (exists && !fs::is_regular_file(target)) refuse("{}: is not a regular file", path);
  if (!fs::is_directory(target.parent_path())) refuse("{}: its folder does not exist", path);
  if (access(target.parent_path().c_str(), W_OK | X_OK) != 0 ||
      (exists && access(target.c_str(), W_OK) != 0)) {
    refuse("{}: cannot be written: {}", path, std::generic_category().message(errno));
  }
}

StagedFile::StagedFile(std::string path, WriteOptions options)
    : path_(std::move(path)), options_(std::move(options)), target_(resolve(path_)) {
  check_writable(path_);
  constexpr mode_t kBeforeUmask = 0666;
  for (int attempt = 0;; ++attempt) {
    draft_ = target_.parent_path() / fmt::format(".maskopt-{}-{}.tmp", getpid(), attempt);
    const int descriptor = open(draft(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kBeforeUmask);
    if (descriptor >= 0) {
      close(descriptor);
      return;
    }
    if (errno != EEXIST) fail(std::generic_category().message(errno));
  }
}

StagedFile::~StagedFile() {
  if (!draft_.empty()) unlink(draft());
}

void StagedFile::commit() {
  std::error_code error;
  const fs::file_status replaced = fs::status(target_, error);
  if (!error) fs::permissions(draft_, replaced.permissions(), error);
  fs::rename(draft_, target_, error);
  if (error) fail(error.message());
  draft_.clear();
}

void StagedFile::require_space(double bytes) const {
  constexpr double kGigabyte = 1e9;
  std::error_code unknown;
  const fs::space_info disk = fs::space(draft_, unknown);
  const auto room = static_cast<double>(disk.available);
  // Some network file systems report no size at all.
  if (disk.capacity == 0 || bytes <= room) return;
  fail(fmt::format("it takes {:.2f} GB, but the disk has {:.2f} GB free", bytes / kGigabyte,
                   room / kGigabyte));
}

void StagedFile::fail(const std::string& cause) const {
  throw std::runtime_error(fmt::format("{}: cannot be written: {}", path_, cause));
}

}  // namespace maskopt::io
