#pragma once

#include <memory>
#include <new>
#include <string>
#include <utility>

namespace maskopt {

/// A refusal made before any allocation has failed. Its message gives the need and the room.
class NotEnoughMemory : public std::bad_alloc {
 public:
  explicit NotEnoughMemory(std::string message)
      : message_(std::make_shared<const std::string>(std::move(message))) {}

  [[nodiscard]] const char* what() const noexcept override { return message_->c_str(); }

 private:
  /// Shared, as copying an exception must not throw.
  std::shared_ptr<const std::string> message_;
};

/// Throws NotEnoughMemory, whose message begins with `what`, unless `bytes` more fit the machine,
/// the process's control group and its limit on address space.
///
/// Linux grants more memory than it has and kills the process that touches it, so whatever can
/// be far larger than its input is checked here first. Small requests cost nothing.
void require_memory(double bytes, const char* what);

}  // namespace maskopt
