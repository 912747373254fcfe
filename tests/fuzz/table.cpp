// Delimited text in each of its uses. The first byte chooses the use, and the second the options.
#include <array>
#include <optional>

#include "harness.hpp"
#include "maskopt/io/hypergraphs.hpp"

namespace maskopt::fuzz {
namespace {

void read_as(int use, Index size, const io::ReadOptions& options) {
  const std::string name = "input.csv";
  switch (use) {
    case 0:
      return inspect(io::read_matrix(name, options));
    case 1:
      return inspect(io::read_edges(name, options));
    case 2:
      return inspect(io::to_pattern(io::read_mask(name, size, size, options)).view());
    case 3:
      return inspect(io::read_list(name, size, options));
    case 4:
      return require(std::ranges::none_of(io::read_counts(name, size, options),
                                          [](std::int64_t count) { return count < 0; }));
    case 5:
      return inspect(io::read_pattern(name, options).view());
    case 6:
      return inspect(io::read_mask_batch(name, size, {}, options).mask.view());
    default:
      const io::PartitionLists lists = io::read_partition(name, options);
      require(lists.edges.size() == lists.classes.size() * lists.width);
  }
}

}  // namespace
}  // namespace maskopt::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace maskopt;
  if (size < 2) return 0;
  constexpr std::array<std::optional<bool>, 3> kAnswers{std::nullopt, false, true};
  const io::ReadOptions options{kAnswers[data[1] % 3], kAnswers[data[1] / 3 % 3],
                                data[1] / 9 % 2 == 1};
  fuzz::set_file({reinterpret_cast<const char*>(data) + 2, size - 2});
  fuzz::attempt([&] { fuzz::read_as(data[0] % 8, data[0] / 8 % 8, options); });
  return 0;
}
