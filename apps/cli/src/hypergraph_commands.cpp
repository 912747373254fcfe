#include <fmt/core.h>

#include <algorithm>

#include "findings.hpp"
#include "flags.hpp"
#include "mask_commands.hpp"
#include "mask_plot.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/io/hypergraphs.hpp"
#include "maskopt/io/write.hpp"

namespace maskopt::cli {
namespace {

/// Terms are parted by commas, and each is SIZE or SIZExCOUNT.
std::vector<std::int64_t> parse_sizes(std::string_view text) {
  std::vector<std::int64_t> sizes;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::string_view term = text.substr(begin, text.find(',', begin) - begin);
    begin += term.size() + 1;
    const std::size_t cross = term.find('x');
    const std::uint64_t size = parse_whole("each of --sizes", term.substr(0, cross));
    const std::uint64_t count = cross == std::string_view::npos
                                    ? 1
                                    : parse_whole("a count in --sizes", term.substr(cross + 1),
                                                  kMostPartitionEntries - sizes.size());
    require_memory(static_cast<double>((sizes.size() + count) * sizeof size), "--sizes");
    sizes.insert(sizes.end(), count, static_cast<std::int64_t>(size));
  }
  return sizes;
}

/// Every file's name has an extension, which a list cannot have.
bool names_a_file(const std::string& sizes) {
  return sizes.contains('.') && sizes.find_first_not_of("0123456789+-.,x ") != std::string::npos;
}

}  // namespace

RegularOptions RegularFlags::options() const {
  if (!rows || !cols) throw std::invalid_argument("a regular mask needs --rows and --cols");
  RegularOptions all{*rows, *cols, width, heads.value_or(1), seed};
  check_regular(all);
  return all;
}

PartitionOptions PartitionFlags::options(const io::ReadOptions& read) const {
  PartitionOptions all{points, width, copies.value_or(1),
                       names_a_file(sizes) ? io::read_counts(sizes, -1, read) : parse_sizes(sizes)};
  check_partition(all);
  return all;
}

Exit run(const RegularCommand& command, const CommonFlags& common) {
  check_outputs(command.solve, {});
  const RegularOptions options = command.problem.options();
  require_memory(static_cast<double>(options.heads * options.rows) *
                     static_cast<double>(options.width * sizeof(Index) + sizeof(Offset)),
                 "the mask");
  const RegularResult result = regular(with_limits(options, command.solve, common));
  io::Shape shape{options.rows, options.cols};
  if (command.problem.heads) shape.insert(shape.begin(), options.heads);
  const auto write = [&](const io::StagedFile& file) {
    io::write_mask(file, result.mask.view(), shape);
  };
  const auto plot = [&] { return plot_first_mask(result.mask.view(), options.heads); };
  const Report figures{
      {"pairs", result.mask.edges()}, {"min_load", result.min_load}, {"max_load", result.max_load}};
  return conclude({result.status, figures, result.seconds, result.trace, write, plot},
                  command.solve, common);
}

Exit run(const PartitionCommand& command, const CommonFlags& common) {
  check_outputs(command.solve, {command.problem.sizes});
  const PartitionOptions options = command.problem.options(common.read);
  const PartitionResult result = partition(with_limits(options, command.solve, common));
  const auto write = [&](const io::StagedFile& file) {
    io::write_partition(
        file,
        {static_cast<Index>(options.width), {result.edges, nullptr}, {result.classes, nullptr}});
  };
  const Report figures{{"edges", result.classes.size()}, {"classes", options.sizes.size()}};
  return conclude({result.status, figures, result.seconds, result.trace, write,
                   [&] { return plot_partition(options, result); }},
                  command.solve, common);
}

}  // namespace maskopt::cli
