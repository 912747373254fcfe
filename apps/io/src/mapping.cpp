// The one place where an input file is opened.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "bytes.hpp"
#include "maskopt/graph/memory.hpp"
#include "support.hpp"

namespace maskopt::io {
namespace {

[[noreturn]] void refuse_with(int error) {
  refuse("cannot be read: {}", std::generic_category().message(error));
}

}  // namespace

Shared<char> map_file(const std::string& path) {
  std::error_code failure;
  const auto status = std::filesystem::status(path, failure);
  if (failure) refuse_with(failure.value());
  if (!is_regular_file(status)) refuse("is not a regular file");
  const std::size_t size = std::filesystem::file_size(path);
  if (size == 0) refuse("is empty");
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) refuse_with(errno);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int error = errno;
  close(descriptor);
  if (memory == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr)
    if (error == ENOMEM) require_memory(static_cast<double>(size), "reading it");
    refuse_with(error);
  }
  return {{static_cast<const char*>(memory), size},
          std::shared_ptr<void>(memory, [size](void* mapped) { munmap(mapped, size); })};
}

}  // namespace maskopt::io
