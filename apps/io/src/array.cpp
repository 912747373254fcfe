#include "maskopt/io/array.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <functional>
#include <numeric>

#include "maskopt/graph/memory.hpp"
#include "support.hpp"

namespace maskopt::io {

std::int64_t element_count(std::span<const std::int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

std::size_t element_count(const Elements& elements) {
  return std::visit([](const auto& values) { return values.size(); }, elements);
}

std::string describe(const Shape& shape) {
  return shape.empty() ? "a single number" : fmt::format("{}", fmt::join(shape, " x "));
}

Shared<double> as_doubles(const Elements& elements) {
  if (const auto* same = std::get_if<Shared<double>>(&elements)) return *same;
  const Buffer<double> doubles(element_count(elements));
  std::visit([&](const auto& values) { std::copy(values.begin(), values.end(), doubles.begin()); },
             elements);
  return doubles.share();
}

template <class Integer>
Shared<Integer> as_integers(const Elements& elements, const char* name) {
  if (const auto* same = std::get_if<Shared<Integer>>(&elements)) return *same;
  const Buffer<Integer> integers(element_count(elements));
  const auto convert = [&](const auto& values) {
    for (std::size_t at = 0; at < values.size(); ++at) {
      const auto value = static_cast<double>(values[at]);
      if (!is_index(std::abs(value), std::numeric_limits<Integer>::max())) {
        refuse("entry {} of {} is {}, which is not a whole number in range", at, name, value);
      }
      integers[at] = static_cast<Integer>(value);
    }
  };
  std::visit(convert, elements);
  return integers.share();
}

template Shared<std::int32_t> as_integers(const Elements&, const char*);
template Shared<std::int64_t> as_integers(const Elements&, const char*);

const char* explain(const std::bad_alloc& error) {
  const bool foreseen = dynamic_cast<const NotEnoughMemory*>(&error) != nullptr;
  return foreseen ? error.what() : "there is not enough memory";
}

void check_sides(double rows, double cols) {
  if (!is_index(rows, kMaxIndex) || !is_index(cols, kMaxIndex)) {
    refuse("has the shape {} x {}, but a side must be a whole number below {}", rows, cols,
           kMaxIndex);
  }
  // About what a row or column costs a reader and a solver together, even when it is empty.
  constexpr double kBytesPerLine = 128;
  require_memory(kBytesPerLine * (rows + cols),
                 fmt::format("a shape of {} x {}", rows, cols).c_str());
}

std::shared_ptr<void> allocate_bytes(std::size_t count, std::size_t size) {
  require_memory(static_cast<double>(count) * static_cast<double>(size), "reading it");
  const std::size_t bytes = count * size;
  // Faulting in small pages one by one takes as long as parsing the numbers that fill them.
  constexpr std::size_t kHugePage = std::size_t{1} << 21;
  const std::align_val_t alignment{bytes < kHugePage ? alignof(std::max_align_t) : kHugePage};
  void* memory = ::operator new(bytes, alignment);
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return {memory, [alignment](void* freed) { ::operator delete(freed, alignment); }};
}

}  // namespace maskopt::io
