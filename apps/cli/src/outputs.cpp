#include "outputs.hpp"

#include <fmt/core.h>

#include <algorithm>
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

OutputSet::OutputSet() : exit_deferred_(defer_exit()) {}

void OutputSet::commit(const std::stop_token& stop) {
  if (stop.stop_requested()) throw io::Cancelled();
  for (io::StagedFile& file : files_) file.commit();
}

void print_report(const Report& report, bool json) {
  if (json) {
    fmt::print("{}\n", report.dump(-1, ' ', false, Report::error_handler_t::replace));
    return;
  }
  for (const auto& [key, value] : report.items()) {
    if (value.is_structured() || value.is_null()) continue;
    std::string name = key;
    std::replace(name.begin(), name.end(), '_', ' ');
    fmt::print("{:<11} {}\n", name, to_text(key, value));
  }
}

Report to_report(const Infeasibility& proof) {
  return {{"item", proof.item},
          {"short_side", proof.short_side == Infeasibility::Side::rows ? "rows" : "keys"},
          {"rows", proof.rows},
          {"keys", proof.keys},
          {"need", proof.need},
          {"room", proof.room},
          {"message", to_string(proof)}};
}

}  // namespace maskopt::cli
