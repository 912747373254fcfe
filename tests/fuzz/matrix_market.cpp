// Matrix Market files, plain or compressed, as scores and as masks.
#include "harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace maskopt;
  fuzz::set_file({reinterpret_cast<const char*>(data), size});
  fuzz::attempt([] {
    fuzz::inspect(io::read_matrix("input.mtx"));
    fuzz::inspect(io::read_pattern("input.mtx").view());
  });
  return 0;
}
