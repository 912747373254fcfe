// The commands and their flags.
#pragma once

#include <functional>
#include <optional>

#include "commands.hpp"
#include "flags.hpp"
#include "mask_commands.hpp"

namespace maskopt::cli {

class Grammar {
 public:
  explicit Grammar(const std::string& version);

  /// Runs the command that the arguments name.
  Exit execute(int count, const char* const* arguments, const std::stop_token& stop);

 private:
  /// Adds the flags that fill a Command, which is run if the arguments name it.
  template <class Command>
  void add(const char* name, const char* summary, const char* footer);
  void add_completion();

  Parser parser_;
  CommonFlags common_;
  std::function<Exit()> chosen_;
};

/// In the help, over the flags that are no part of a problem.
constexpr const char* kCommonHeading = "Common flags";

// The flags that state a problem, which `verify` shares with the command that solves it.

/// The three forms of scores, and --allowed.
void add_scores(const Flags& flags, ScoreFlags& from);
/// All but the scores.
void add_terms(const Flags& flags, BalanceFlags& problem);
/// All but the costs, other than --grids.
void add_terms(const Flags& flags, TransportFlags& problem);
/// All but --width.
void add_terms(const Flags& flags, RegularFlags& problem);
/// All but --points and --width.
void add_terms(const Flags& flags, PartitionFlags& problem);

/// `verify` takes the flags of every problem, and those that are given tell the kind of result.
struct AnyVerifyCommand {
  std::string result;
  std::string matrix;
  BalanceFlags mask;
  TransportFlags plan;
  RegularFlags regular;
  PartitionFlags partition;
  std::optional<Flags> flags;
};

void declare(const Flags& flags, AnyVerifyCommand& command);
Exit run(const AnyVerifyCommand& command, const CommonFlags& common);

}  // namespace maskopt::cli
