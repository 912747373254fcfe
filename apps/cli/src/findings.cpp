#include "findings.hpp"

#include "maskopt/io/write.hpp"

namespace maskopt::cli {
namespace {

void write_files(const Findings& found, const SolveFlags& flags, const CommonFlags& common) {
  const bool solved = found.status <= Status::feasible;
  std::optional<io::Picture> picture;
  if (solved && !flags.plot.empty()) picture = found.plot();
  OutputSet files(common);
  if (solved && !flags.output.empty()) found.write(files.add(flags.output));
  if (!flags.trace.empty()) io::write_trace(files.add(flags.trace), found.trace);
  if (picture) picture->write_png(files.add(flags.plot));
  files.commit();
}

}  // namespace

Exit conclude(const Findings& found, const SolveFlags& flags, const CommonFlags& common) {
  if (found.status == Status::cancelled) throw io::Cancelled();
  write_files(found, flags, common);
  const bool solved = found.status <= Status::feasible;
  Report report{{"status", to_string(found.status)}};
  for (const auto& [key, value] : found.figures.items()) report[key] = solved ? value : Report();
  if (found.iterations) report["iterations"] = *found.iterations;
  report["seconds"] = found.seconds;
  if (found.status == Status::infeasible) report["proof"] = found.proof;
  print_report(report, common.json);
  if (solved) return Exit::solved;
  if (found.status == Status::infeasible) {
    print_complaint("infeasible: " + found.why_infeasible);
    return Exit::infeasible;
  }
  print_complaint("the time limit passed before there was a result");
  return Exit::time_limit;
}

}  // namespace maskopt::cli
