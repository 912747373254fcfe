#include "completion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace maskopt::cli {
namespace {

using Commands = std::span<const CommandOutline>;

/// How one shell spells each way to complete a value. `words` has a slot for the choices.
struct Dialect {
  const char* files;
  const char* folders;
  const char* words;
  const char* nothing;
};

std::string offer(std::string kind, const Dialect& dialect) {
  if (kind.contains("FILE")) return dialect.files;
  if (kind.contains("FOLDER")) return dialect.folders;
  if (kind.empty() || std::islower(kind[0]) == 0) return dialect.nothing;
  std::ranges::replace(kind, '|', ' ');
  return fmt::format(fmt::runtime(dialect.words), kind);
}

/// Bash and fish look only one word back, so a flag's second value is like an operand to them.
std::string kind_of_bare_word(const CommandOutline& command) {
  const auto pair = std::ranges::find(command.flags, 2, &FlagOutline::values);
  return pair == command.flags.end() ? command.operand : pair->kind;
}

/// For double quotes, with a backslash before each of `special`.
std::string escaped(const std::string& text, std::string_view special) {
  std::string safe;
  for (const char c : text) {
    if (special.contains(c)) safe += '\\';
    safe += c;
  }
  return safe;
}

constexpr const char* kBash = R"sh(_maskopt() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} last=$((COMP_CWORD - 1)) command= offer=()
  ((last > 0)) && command=${{COMP_WORDS[1]}}
  # Bash splits --flag=value into three words.
  [[ $word == = ]] && word=
  [[ ${{COMP_WORDS[last]}} == = ]] && ((last--))
  case "$command ${{COMP_WORDS[last]}}" in
{}  esac
  COMPREPLY=()
  ((${{#offer[@]}})) && mapfile -t COMPREPLY < <(compgen "${{offer[@]}}" -- "$word")
  return 0
}}
complete -o filenames -F _maskopt maskopt
)sh";

std::string bash_script(Commands commands) {
  constexpr Dialect kDialect{"-f", "-d", "-W '{}'", ""};
  std::vector<std::string> names;
  for (const CommandOutline& command : commands.subspan(1)) names.push_back(command.name);
  std::string cases;
  for (const CommandOutline& command : commands) {
    std::vector<std::string> flags;
    for (const FlagOutline& flag : command.flags) {
      for (const std::string& name : flag.names) {
        flags.push_back(name);
        if (flag.values == 0) continue;
        cases += fmt::format("    '{} {}') offer=({}) ;;\n", command.name, name,
                             offer(flag.kind, kDialect));
      }
    }
    const std::string operand =
        command.name.empty() ? fmt::to_string(fmt::join(names, "|")) : kind_of_bare_word(command);
    cases +=
        fmt::format("    '{} '*)\n      offer=(-W '{}')\n", command.name, fmt::join(flags, " "));
    if (!operand.empty()) {
      cases += fmt::format("      [[ $word == -* ]] || offer=({})\n", offer(operand, kDialect));
    }
    cases += "      ;;\n";
  }
  return fmt::format(fmt::runtime(kBash), cases);
}

// The last line serves both a file that is sourced and one that is autoloaded from $fpath.
constexpr const char* kZsh = R"sh(#compdef maskopt
_maskopt() {{
  local command= commands=(
{}  )
  if ((CURRENT > 2)); then
    command=$words[2]
    shift words
    ((CURRENT--))
  fi
  case $command in
{}  esac
}}
if [[ $funcstack[1] == _maskopt ]]; then _maskopt "$@"; else compdef _maskopt maskopt; fi
)sh";

std::string zsh_script(Commands commands) {
  constexpr Dialect kDialect{"_files", "_files -/", "({})", " "};
  constexpr std::string_view kSpecial = "\"$`\\[]:";
  std::string names;
  std::string cases;
  for (const CommandOutline& command : commands) {
    cases += fmt::format("    '{}') _arguments", command.name);
    for (const FlagOutline& flag : command.flags) {
      std::string values;
      for (int value = 0; value < flag.values; ++value) {
        values += fmt::format(":{}:{}", escaped(flag.kind, kSpecial), offer(flag.kind, kDialect));
      }
      for (const std::string& name : flag.names) {
        cases += fmt::format(" \\\n      \"{}[{}]{}\"", name, escaped(flag.help, kSpecial), values);
      }
    }
    if (command.name.empty()) {
      cases += " ':command:{_describe command commands}'";
    } else {
      names += fmt::format("    \"{}:{}\"\n", command.name, escaped(command.summary, kSpecial));
    }
    if (!command.operand.empty()) {
      cases += fmt::format(" '*:argument:{}'", offer(command.operand, kDialect));
    }
    cases += " ;;\n";
  }
  return fmt::format(fmt::runtime(kZsh), names, cases);
}

std::string fish_script(Commands commands) {
  constexpr Dialect kDialect{"-F", "-f -a '(__fish_complete_directories)'", "-f -a '{}'", "-f"};
  constexpr std::string_view kSpecial = "\"$\\";
  std::string script = "complete -c maskopt -f\n";
  const auto add = [&](const std::string& command, const std::string& what) {
    script += fmt::format(
        "complete -c maskopt -n '{}' {}\n",
        command.empty() ? "__fish_use_subcommand" : "__fish_seen_subcommand_from " + command, what);
  };
  for (const CommandOutline& command : commands) {
    if (!command.name.empty()) {
      add("", fmt::format("-a {} -d \"{}\"", command.name, escaped(command.summary, kSpecial)));
    }
    if (const std::string kind = kind_of_bare_word(command); !kind.empty()) {
      add(command.name, offer(kind, kDialect));
    }
    for (const FlagOutline& flag : command.flags) {
      std::string what = fmt::format("-d \"{}\"", escaped(flag.help, kSpecial));
      for (const std::string& name : flag.names) {
        what += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      }
      if (flag.values > 0) what += " -r " + offer(flag.kind, kDialect);
      add(command.name, what);
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const std::string& shell, Commands commands) {
  if (shell == "bash") return bash_script(commands);
  return shell == "zsh" ? zsh_script(commands) : fish_script(commands);
}

}  // namespace maskopt::cli
