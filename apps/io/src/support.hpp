// Small things that every reader and writer needs.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include "maskopt/io/array.hpp"

namespace maskopt::io {

constexpr Index kMaxIndex = std::numeric_limits<Index>::max();

/// The public readers put the file's name in front of the message.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw std::invalid_argument(fmt::format(message, std::forward<Args>(args)...));
}

inline void check_stop(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled();
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// Whether `value` is one of 0, 1, ..., count − 1.
inline bool is_index(double value, std::int64_t count) {
  return value >= 0 && value < static_cast<double>(count) &&
         static_cast<double>(static_cast<std::int64_t>(value)) == value;
}

/// Refuses sides that are not counts, or too long to index or to hold.
void check_sides(double rows, double cols);

/// The start of a user's text, for a message, cut between two characters of UTF-8.
inline std::string excerpt(std::string_view text) {
  std::size_t size = 40;
  if (text.size() <= size) return std::string(text);
  while (size > 0 && (text[size] & 0xC0) == 0x80) --size;
  return std::string(text.substr(0, size)) + "...";
}

std::shared_ptr<void> allocate_bytes(std::size_t count, std::size_t size);

/// Uninitialised memory, whose pages cost nothing until they are written. Elements are filled
/// through the span and then handed on by share().
template <class T>
class Buffer : public std::span<T> {
 public:
  explicit Buffer(std::size_t size) : owner_(allocate_bytes(size, sizeof(T))) {
    std::span<T>::operator=({static_cast<T*>(owner_.get()), size});
  }
  [[nodiscard]] Shared<T> share() const { return {*this, owner_}; }

 private:
  std::shared_ptr<void> owner_;
};

}  // namespace maskopt::io
