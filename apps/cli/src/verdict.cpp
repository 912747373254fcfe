#include "verdict.hpp"

#include <fmt/core.h>

#include <chrono>
#include <exception>
#include <nlohmann/json.hpp>

#include "candidates.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt::cli {
namespace {

// Enough to keep many threads busy, and few enough that a workspace for each costs little.
constexpr Offset kMostParts = 64;
constexpr Offset kBlock = CandidateReader::kBlockRows;

}  // namespace

Report invalid(const std::string& reason) { return {{"status", "invalid"}, {"reason", reason}}; }

Exit announce_verdict(const std::string& result, const CommonFlags& common,
                      const std::function<Report()>& judge) {
  const auto start = std::chrono::steady_clock::now();
  Report report = judge();
  report["seconds"] =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const std::string reason = report.value("reason", "");
  if (!common.json) report.erase("reason");
  print_report(report, common.json);
  if (reason.empty()) return Exit::solved;
  print_complaint(fmt::format("{}: rejected: {}", result, reason));
  return Exit::failed;
}

RowParts::RowParts(Index rows)
    : rows_(rows),
      blocks_((rows + kBlock - 1) / kBlock),
      count_(static_cast<int>(std::min(blocks_, kMostParts))) {}

Index RowParts::begin(int part) const {
  return static_cast<Index>(std::min<Offset>(part * blocks_ / count_ * kBlock, rows_));
}

void RowParts::run(int threads, const std::function<void(int, Index, Index)>& check) const {
  std::vector<std::exception_ptr> complaints(count_);
  const auto task = [&](int part) {
    try {
      check(part, begin(part), begin(part + 1));
    } catch (const std::invalid_argument&) {
      complaints[part] = std::current_exception();
    }
  };
  linalg::Team::assemble(
      count_ > 1 ? threads : 1, [] {}, [&](const linalg::Team& team) { team.run(count_, task); });
  for (const std::exception_ptr& complaint : complaints) {
    if (complaint) std::rethrow_exception(complaint);
  }
}

}  // namespace maskopt::cli
