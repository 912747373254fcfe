#pragma once

#include <filesystem>
#include <stop_token>
#include <string>

namespace maskopt::io {

/// Throws std::invalid_argument unless a regular file can be created or replaced at `path`.
void check_writable(const std::string& path);

struct WriteOptions {
  /// 0 means OpenMP's default. The bytes do not depend on it.
  int threads = 0;
  std::stop_token stop;
};

/// An output that appears whole or not at all. Writers fill a hidden file beside it, which
/// commit() renames and the destructor otherwise removes.
class StagedFile {
 public:
  explicit StagedFile(std::string path, WriteOptions options = {});
  StagedFile(const StagedFile&) = delete;
  StagedFile(StagedFile&&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const char* draft() const { return draft_.c_str(); }
  [[nodiscard]] const WriteOptions& options() const { return options_; }
  void commit();

  /// Fails at once if the disk has less room than this.
  void require_space(double bytes) const;

  /// Throws std::runtime_error with the file's name and `cause`.
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  std::string path_;
  WriteOptions options_;
  std::filesystem::path target_;  ///< `path_` with symbolic links followed.
  std::filesystem::path draft_;
};

}  // namespace maskopt::io
