// A .npy file, or the members of a .npz file, each as "@@@@name\n" and its bytes. The archive is
// made here, so that its checksums hold and every change reaches the parsers behind them.
#include <zip.h>

#include "harness.hpp"
#include "maskopt/io/blocks.hpp"
#include "maskopt/io/hypergraphs.hpp"

namespace maskopt::fuzz {
namespace {

constexpr std::string_view kMark = "@@@@";

std::string make_archive(std::string_view members) {
  zip_source_t* memory = zip_source_buffer_create(nullptr, 0, 0, nullptr);
  zip_source_keep(memory);
  zip_t* archive = zip_open_from_source(memory, ZIP_TRUNCATE, nullptr);
  while (!members.empty()) {
    members.remove_prefix(kMark.size());
    const std::string_view member = members.substr(0, members.find(kMark));
    members.remove_prefix(member.size());
    const std::string name(member.substr(0, member.find('\n')));
    const std::string_view bytes = member.substr(std::min(name.size() + 1, member.size()));
    zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    const zip_int64_t at = zip_file_add(archive, (name + ".npy").c_str(), source, 0);
    if (at < 0) {
      zip_source_free(source);
    } else {
      zip_set_file_compression(archive, at, ZIP_CM_STORE, 0);
    }
  }
  if (zip_close(archive) != 0) zip_discard(archive);
  std::string whole;
  zip_stat_t stat{};
  if (zip_source_stat(memory, &stat) == 0 && zip_source_open(memory) == 0) {
    whole.resize(stat.size);
    zip_source_read(memory, whole.data(), whole.size());
    zip_source_close(memory);
  }
  zip_source_free(memory);
  return whole;
}

void read_as_array(const std::string& name) {
  attempt([&] {
    inspect(io::read_matrix(name));
    attempt([&] { inspect(io::read_edges(name)); });
    attempt([&] { inspect(io::read_mask_batch(name, {}, {}).mask.view()); });
  });
}

}  // namespace
}  // namespace maskopt::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace maskopt;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const bool is_archive = input.starts_with(fuzz::kMark);
  const std::string name = is_archive ? "input.npz" : "input.npy";
  fuzz::set_file(is_archive ? fuzz::make_archive(input) : input);
  if (input.contains("@signs\n")) {
    fuzz::attempt([&] { fuzz::inspect(to_mask(io::read_plan(name)).view()); });
  } else if (input.contains("@edges\n")) {
    fuzz::attempt([&] { io::read_partition(name); });
  } else {
    fuzz::read_as_array(name);
  }
  return 0;
}
