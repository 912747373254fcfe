// Declaring flags. Only flags.cpp sees CLI11, which is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "completion.hpp"

namespace CLI {
class App;
}

namespace maskopt::cli {

constexpr std::uint64_t kLargestCount = std::numeric_limits<std::int64_t>::max();

/// Decimal digits alone. Throws std::invalid_argument, which names the flag, for anything else or a
/// number above `most`.
std::uint64_t parse_whole(std::string_view flag, std::string_view text,
                          std::uint64_t most = kLargestCount);

/// Likewise for a real number from 0 up.
double parse_real(std::string_view flag, const std::string& text);

/// The flags of one command. A name without dashes is positional. `kind` stands for the value in
/// the help, and tells the shell how to complete it.
class Flags {
 public:
  using Names = std::initializer_list<const char*>;
  using Store = std::function<void(const std::string&)>;
  struct Given {
    std::string name;
    std::string heading;
  };

  explicit Flags(CLI::App& command) : command_(&command) {}

  /// The help lists the flags that are added next under this.
  void heading(const char* text) const;

  void toggle(const char* name, bool& on, const char* help) const;
  void value(const char* name, const Store& store, const char* kind, const char* help) const;
  void text(const char* name, std::string& text, const char* kind, const char* help) const;
  void path(const char* name, std::string& path, const char* help) const {
    text(name, path, "FILE", help);
  }
  void two_paths(const char* name, std::vector<std::string>& paths, const char* help,
                 int at_least = 2) const;
  /// `words` are parted by bars.
  void choice(const char* name, const Store& store, const char* words, const char* help) const;

  template <class Number>
  void whole(const char* name, Number& number, const char* kind, const char* help,
             std::uint64_t most = std::numeric_limits<std::int32_t>::max()) const {
    value(
        name, [=, &number](const std::string& text) { number = parse_whole(name, text, most); },
        kind, help);
  }

  template <class Number>
  void real(const char* name, Number& number, const char* kind, const char* help) const {
    value(
        name, [=, &number](const std::string& text) { number = parse_real(name, text); }, kind,
        help);
  }

  void require(Names names) const;
  void exclude(const char* name, Names others) const;

  /// Those that the arguments had.
  [[nodiscard]] std::vector<Given> given() const;

 private:
  CLI::App* command_;
};

class Parser {
 public:
  enum class Outcome { command, answered, refused };

  Parser(const char* summary, const char* footer, const std::string& version);
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  /// `chosen` is called if the arguments name this command, once its flags are stored.
  Flags add_command(const char* name, const char* summary, const char* footer,
                    std::function<void()> chosen);

  /// Prints the help, the version or a complaint if the arguments call for one.
  Outcome parse(int count, const char* const* arguments);

  /// The program itself, which has no name, and then its commands.
  [[nodiscard]] std::vector<CommandOutline> outline() const;

 private:
  std::unique_ptr<CLI::App> program_;
};

}  // namespace maskopt::cli
