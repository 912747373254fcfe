// Scripts that let a shell complete commands, flags and their values.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace maskopt::cli {

struct FlagOutline {
  std::vector<std::string> names;  ///< With their dashes.
  std::string help;
  /// As the help shows the value. Words in lower case, parted by bars, are the choices. A kind that
  /// mentions FILE or FOLDER is completed as one.
  std::string kind;
  int values = 0;
};

struct CommandOutline {
  std::string name;
  std::string summary;
  std::string operand;  ///< The kind of its positional arguments, if it has any.
  std::vector<FlagOutline> flags;
};

/// `shell` is bash, zsh or fish. The first outline is of the program itself.
std::string completion_script(const std::string& shell, std::span<const CommandOutline> commands);

}  // namespace maskopt::cli
