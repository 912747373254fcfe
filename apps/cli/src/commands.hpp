// The commands. Each is a struct of its flags, which main.cpp fills, and a function that runs it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "balance_problem.hpp"
#include "outputs.hpp"
#include "transport_problem.hpp"

namespace maskopt::cli {

enum class Exit : std::uint8_t {
  solved = 0,
  failed = 1,  ///< Also when `verify` rejects.
  bad_input = 2,
  infeasible = 3,
  time_limit = 4,
  interrupted = 130,
};

struct BalanceCommand {
  BalanceFlags problem;
  std::string warm_start;
  SolveFlags solve;
};

struct VerifyCommand {
  std::string result;
  BalanceFlags problem;
};

struct TransportCommand {
  TransportFlags problem;
  std::string hierarchy;
  std::vector<std::string> groups;
  std::string warm_start;
  SolveFlags solve;
};

struct VerifyPlanCommand {
  std::string result;
  TransportFlags problem;
};

struct DemoCommand {
  std::string folder = "maskopt-demo";
};

Exit run(const BalanceCommand& command, const CommonFlags& common);
Exit run(const VerifyCommand& command, const CommonFlags& common);
Exit run(const TransportCommand& command, const CommonFlags& common);
Exit run(const VerifyPlanCommand& command, const CommonFlags& common);
Exit run(const DemoCommand& command, const CommonFlags& common);

/// Times `judge` and prints its report. A "reason" in that rejects the result.
Exit announce_verdict(const std::string& result, const CommonFlags& common,
                      const std::function<Report()>& judge);

inline Exit exit_for(Status status) {
  switch (status) {
    case Status::infeasible:
      return Exit::infeasible;
    case Status::time_limit:
      return Exit::time_limit;
    case Status::cancelled:
      return Exit::interrupted;
    default:
      return Exit::solved;
  }
}

}  // namespace maskopt::cli
