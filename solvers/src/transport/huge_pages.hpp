// Room for long lists. A full plan is written once, and faulting it in by small pages would take
// longer than finding it.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "maskopt/graph/memory.hpp"

namespace maskopt::transporting {

/// Reserves room in a vector, and asks for huge pages there.
template <class List>
void reserve_huge(List& list, std::size_t size) {
  if (size <= list.capacity()) return;
  size = std::max(size, 2 * list.size());
  require_memory(static_cast<double>(size) * sizeof(typename List::value_type), "the solve");
  list.reserve(size);
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = std::size_t{1} << 21U;
  void* first = list.data();
  std::size_t bytes = list.capacity() * sizeof(typename List::value_type);
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr) {
    madvise(first, bytes - bytes % kHugePage, MADV_HUGEPAGE);
  }
#endif
}

template <class List>
void resize_huge(List& list, std::size_t size) {
  reserve_huge(list, size);
  list.resize(size);
}

/// Shortens a vector, and gives its room back if most of that is unused.
template <class List>
void cut_to(List& list, std::size_t size) {
  list.resize(size);
  if (size < list.capacity() / 2) list.shrink_to_fit();
}

}  // namespace maskopt::transporting
