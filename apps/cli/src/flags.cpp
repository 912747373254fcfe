#include "flags.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <stdexcept>

namespace maskopt::cli {
namespace {

// Wide enough for most flags with their values, so that the help fits in 100 columns.
constexpr std::size_t kHelpColumn = 30;

// An unset shell variable must not silently drop a constraint.
std::string refuse_empty(const std::string& text) { return text.empty() ? "is empty" : ""; }

std::string complaint(const CLI::App* program, const CLI::Error& error) {
  const std::vector<CLI::App*> chosen = program->get_subcommands();
  return fmt::format("maskopt: {}\nSee `maskopt {}--help`.\n", error.what(),
                     chosen.empty() ? "" : chosen[0]->get_name() + " ");
}

CommandOutline outline_of(const CLI::App& command, std::string name) {
  CommandOutline outline{std::move(name), command.get_description()};
  for (const CLI::Option* option : command.get_options()) {
    FlagOutline flag{{}, option->get_description(), option->get_type_name()};
    flag.values = option->get_items_expected_max();
    for (const std::string& letter : option->get_snames()) flag.names.push_back("-" + letter);
    for (const std::string& word : option->get_lnames()) flag.names.push_back("--" + word);
    if (option->get_positional()) outline.operand = flag.kind;
    if (!flag.names.empty()) outline.flags.push_back(std::move(flag));
  }
  return outline;
}

}  // namespace

// CLI11's own conversion would read 010 as 8, and wrap -1 round.
std::uint64_t parse_whole(std::string_view flag, std::string_view text, std::uint64_t most) {
  std::uint64_t number = 0;
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  if (error == std::errc() && stop == end && number <= most) return number;
  throw std::invalid_argument(fmt::format("{} must be a whole number from 0 {}, not '{}'", flag,
                                          most == kLargestCount ? "up" : fmt::format("to {}", most),
                                          text));
}

double parse_real(std::string_view flag, const std::string& text) {
  char* stop = nullptr;
  const double number = std::strtod(text.c_str(), &stop);
  if (*stop == '\0' && number >= 0) return number;
  throw std::invalid_argument(fmt::format("{} must be a number from 0 up, not '{}'", flag, text));
}

void Flags::heading(const char* text) const { command_->option_defaults()->group(text); }

void Flags::toggle(const char* name, bool& on, const char* help) const {
  command_->add_flag(name, on, help);
}

void Flags::value(const char* name, const Store& store, const char* kind, const char* help) const {
  command_->add_option_function(name, store, help)->type_name(kind)->check(refuse_empty);
}

void Flags::text(const char* name, std::string& text, const char* kind, const char* help) const {
  const auto store = [&text](const std::string& given) { text = given; };
  value(name, store, kind, help);
}

void Flags::two_paths(const char* name, std::vector<std::string>& paths, const char* help,
                      int at_least) const {
  command_->add_option(name, paths, help)
      ->option_text("FILE FILE")
      ->type_name("FILE")
      ->expected(at_least, 2)
      ->allow_extra_args(false)
      ->check(refuse_empty);
}

void Flags::choice(const char* name, const Store& store, const char* words,
                   const char* help) const {
  command_->add_option_function(name, store, help)
      ->type_name(words)
      ->check(CLI::IsMember(CLI::detail::split(words, '|')).description(""));
}

void Flags::require(Names names) const {
  for (const char* name : names) command_->get_option(name)->required();
}

void Flags::exclude(const char* name, Names others) const {
  for (const char* other : others) command_->get_option(name)->excludes(other);
  // The help would otherwise list every exclusion beside both flags.
  const auto shorten = [&](const char* flag) {
    CLI::Option& option = *command_->get_option(flag);
    option.option_text(option.get_type_name());
  };
  shorten(name);
  for (const char* other : others) shorten(other);
}

std::vector<Flags::Given> Flags::given() const {
  std::vector<Given> all;
  for (const CLI::Option* option : command_->parse_order()) {
    all.push_back({option->get_name(), option->get_group()});
  }
  return all;
}

Parser::Parser(const char* summary, const char* footer, const std::string& version)
    : program_(std::make_unique<CLI::App>(summary, "maskopt")) {
  program_->get_formatter()->column_width(kHelpColumn);
  program_->get_formatter()->label("SUBCOMMAND", "COMMAND");
  program_->get_formatter()->label("REQUIRED", "(required)");
  program_->set_help_flag("-h,--help", "Print this help");
  program_->set_version_flag("--version", "maskopt " + version, "Print the version");
  program_->failure_message(complaint);
  program_->footer(footer)->require_subcommand(0, 1);
}

Parser::~Parser() = default;

Flags Parser::add_command(const char* name, const char* summary, const char* footer,
                          std::function<void()> chosen) {
  CLI::App& command = *program_->add_subcommand(name, summary);
  command.group("Commands")->footer(footer)->callback(std::move(chosen));
  return Flags(command);
}

Parser::Outcome Parser::parse(int count, const char* const* arguments) {
  try {
    program_->parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return program_->exit(error) == 0 ? Outcome::answered : Outcome::refused;
  }
  if (!program_->get_subcommands().empty()) return Outcome::command;
  fmt::print(stderr, "{}", program_->help());
  return Outcome::refused;
}

std::vector<CommandOutline> Parser::outline() const {
  std::vector<CommandOutline> all{outline_of(*program_, "")};
  for (const CLI::App* command : std::as_const(*program_).get_subcommands({})) {
    all.push_back(outline_of(*command, command->get_name()));
  }
  return all;
}

}  // namespace maskopt::cli
