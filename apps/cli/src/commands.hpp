// The commands. Each is a struct of its flags, which grammar.cpp fills, and a function that runs
// it.
#pragma once

#include <cstdint>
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

}  // namespace maskopt::cli
