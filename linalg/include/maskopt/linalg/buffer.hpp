#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace maskopt::linalg {

/// Aligns to a cache line, and leaves new elements unwritten.
template <class T>
struct ScratchAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  ScratchAllocator() = default;
  template <class U>
  explicit ScratchAllocator(const ScratchAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), kAlignment));
  }
  void deallocate(T* pointer, std::size_t /*count*/) {
    ::operator delete(static_cast<void*>(pointer), kAlignment);
  }
  template <class U>
  void construct(U* pointer) {
    ::new (static_cast<void*>(pointer)) U;
  }
  template <class U, class Value>
  void construct(U* pointer, Value&& value) {
    ::new (static_cast<void*>(pointer)) U(std::forward<Value>(value));
  }
  bool operator==(const ScratchAllocator& /*other*/) const { return true; }
};

/// A vector for kernels to fill: `resize` costs no pass over the memory.
template <class T>
using Buffer = std::vector<T, ScratchAllocator<T>>;

}  // namespace maskopt::linalg
