#include "outputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "interrupt.hpp"
#include "maskopt/io/picture.hpp"
#include "maskopt/io/write.hpp"

namespace maskopt::cli {
namespace {

bool same_file(const std::string& first, const std::string& second) {
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored);
  };
  return resolved(first) == resolved(second);
}

std::string to_text(const std::string& name, const Report& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_number_float()) return value.dump();
  const bool rough =
      name == "seconds" || name == "gap" || name == "tolerance" || name == "marginal_residual";
  return fmt::format("{:.{}g}", value.get<double>(), rough ? 3 : 15);
}

}  // namespace

void check_outputs(const SolveFlags& flags, std::vector<std::string> inputs) {
  if (!flags.output.empty()) io::check_mask_path(flags.output);
  if (!flags.trace.empty()) io::check_trace_path(flags.trace);
  if (!flags.plot.empty()) io::check_picture_path(flags.plot);
  std::erase(inputs, "");
  for (const std::string& output : {flags.output, flags.trace, flags.plot}) {
    if (output.empty()) continue;
    for (const std::string& taken : inputs) {
      if (!same_file(output, io::file_of(taken))) continue;
      throw std::invalid_argument(output + ": is already an input or an output of this command");
    }
    inputs.push_back(output);
  }
}

OutputSet::OutputSet(const CommonFlags& common)
    : options_{common.read.threads, common.read.stop}, exit_deferred_(defer_exit()) {}

void OutputSet::commit() {
  if (options_.stop.stop_requested()) throw io::Cancelled();
  for (io::StagedFile& file : files_) file.commit();
}

void print_report(const Report& report, bool json) {
  if (json) {
    fmt::print("{}\n", report.dump(-1, ' ', false, Report::error_handler_t::replace));
    return;
  }
  const auto is_shown = [](const Report& value) {
    return !value.is_structured() && !value.is_null();
  };
  std::size_t width = 0;
  for (const auto& [key, value] : report.items()) {
    if (is_shown(value)) width = std::max(width, key.size());
  }
  for (const auto& [key, value] : report.items()) {
    if (!is_shown(value)) continue;
    std::string name = key;
    std::replace(name.begin(), name.end(), '_', ' ');
    fmt::print("{:<{}}  {}\n", name, width, to_text(key, value));
  }
}

void print_complaint(std::string message) {
  std::ranges::replace_if(message, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  std::fprintf(stderr, "maskopt: %s\n", message.c_str());
}

}  // namespace maskopt::cli
