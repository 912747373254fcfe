#pragma once

#include <filesystem>
#include <string>

namespace maskopt::io {

/// Throws std::invalid_argument unless a regular file can be created or replaced at `path`.
void check_writable(const std::string& path);

/// An output that appears whole or not at all. Writers fill a hidden file beside it, which
/// commit() renames and the destructor otherwise removes.
class StagedFile {
 public:
  explicit StagedFile(std::string path);
  StagedFile(const StagedFile&) = delete;
  StagedFile(StagedFile&&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const char* draft() const { return draft_.c_str(); }
  void commit();

  /// Throws std::runtime_error with the file's name and `cause`.
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  std::string path_;
  std::filesystem::path target_;  ///< `path_` with symbolic links followed.
  std::filesystem::path draft_;
};

}  // namespace maskopt::io
