#include "maskopt/graph/memory.hpp"

#include <doctest/doctest.h>

#include <string>

TEST_CASE("a need beyond any machine is refused by name, and a modest one is not") {
  CHECK_NOTHROW(maskopt::require_memory(1e8, "the mask"));
  std::string message;
  try {
    maskopt::require_memory(1e15, "the mask");
  } catch (const std::bad_alloc& refusal) {
    message = refusal.what();
  }
  CHECK(message.starts_with("the mask needs 1000000.00 GB of memory, but only "));
}
