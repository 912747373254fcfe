// NumPy's .npz format: a ZIP archive of .npy files.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "maskopt/io/array.hpp"
#include "maskopt/io/staged_file.hpp"

struct zip;

namespace maskopt::io {

using ZipHandle = std::unique_ptr<zip, void (*)(zip*)>;

class NpzReader {
 public:
  NpzReader(const std::string& path, std::stop_token stop);

  /// As NumPy gives them, without ".npy".
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] Shared<char> bytes(const std::string& name) const;
  [[nodiscard]] Array array(const std::string& name) const;

 private:
  Shared<char> file_;
  ZipHandle archive_;
  std::vector<std::string> names_;
  std::stop_token stop_;
};

struct NpzMember {
  std::string name;
  std::string header;  ///< From npy_header.
  std::string_view data;
};

/// Members are stored, since deflating a mask takes longer than finding it.
void write_npz(const StagedFile& file, std::span<const NpzMember> members);

}  // namespace maskopt::io
