#pragma once

#include <exception>
#include <new>
#include <stdexcept>
#include <string>

namespace maskopt::io {

/// Thrown by a reader or writer whose stop token was triggered.
struct Cancelled : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

/// The need and the room if `error` is a NotEnoughMemory, and plain words if not.
const char* explain(const std::bad_alloc& error);

/// Calls `work`, and puts `source` in front of any complaint about its input.
template <class Work>
auto about(const std::string& source, const Work& work) {
  try {
    return work();
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(source + ": " + error.what());
  }
}

/// As `about`. An input that does not fit in memory is past a limit, and so is bad input too.
template <class Read>
auto reading(const std::string& path, const Read& read) {
  return about(path, [&] {
    try {
      return read();
    } catch (const std::bad_alloc& error) {
      throw std::invalid_argument(explain(error));
    }
  });
}

}  // namespace maskopt::io
