#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/printable.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/llama_flags.h"
#include "cli/version.h"

namespace ridge {
namespace {

using Words = std::vector<std::string>;

// Leaves out the lists of flags that exclude each other. The man page and the completions rely on the column's width.
struct ShortHelp : CLI::Formatter {
  ShortHelp() { column_width(34); }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_expected_min() == 0 ? "" : " " + option->get_type_name();
  }
};

// CLI11 only splits the line: it would read 010 as eight, and its complaints about values name no remedy.
CLI::Option* add_flag(CLI::App& app, Flag& flag) {
  const std::string names(flag.names);
  const std::string help(flag.help);
  const auto take = [&flag](const std::string& text) { flag.take({flag.name(), flag.uses.emplace_back(text)}); };
  if (!flag.takes_value) return app.add_flag_callback(names, [take] { take(""); }, help);
  const auto take_each = [take](const CLI::results_t& uses) {
    for (const std::string& text : uses) take(text);
    return true;
  };
  CLI::Option* option = app.add_option(names, take_each, help);
  if (flag.is_repeated) option->expected(1, CLI::detail::expected_max_vector_size)->allow_extra_args();
  return flag.is_positional() ? option->type_name("") : option->type_name(std::string(flag.value_name))->take_all();
}

void add_flags(CLI::App& app, Flags& flags) {
  std::map<const Flag*, CLI::Option*> options;
  for (Flag& flag : flags.all()) {
    CLI::Option* option = options[&flag] = add_flag(app, flag)->required(flag.is_required);
    if (!flag.heading.empty()) option->group(std::string(flag.heading));
  }
  for (const Flag& flag : flags.all()) {
    for (const Flag* other : flag.excluded) options.at(&flag)->excludes(options.at(other));
    if (flag.needed != nullptr) options.at(&flag)->needs(options.at(flag.needed));
  }
}

// The example is not CLI11's footer, which some of its versions would wrap.
void print_help(const CLI::App& app, const Command& example) {
  write_to(Stream::Output, format_text("{}\nExample: ridge {} {}\n", app.help(), example.name, example.example));
}

[[noreturn]] void refuse_command(std::string_view given) {
  std::string names;
  for (const CommandGroup& group : command_groups()) {
    for (const Command& command : group.commands) names += format_text("{}, ", command.name);
  }
  throw InputError("{}; start with one of {}or --help",
                   given.empty() ? "no command was given" : format_text("'{}' is not a command", given), names);
}

[[noreturn]] void refuse_arguments(const CLI::App& subcommand, const CLI::ParseError& error) {
  const std::string help = format_text("see `ridge {} --help`", subcommand.get_name());
  const Words extras = subcommand.remaining();
  if (extras.empty()) throw InputError("{}; {}", error.what(), help);
  const std::string extra = printable(extras[0]);
  if (extra.starts_with('-')) throw InputError("'{}' is not a flag of this command; {}", extra, help);
  throw InputError("'{}' is one argument too many; put text with spaces in quotes, or {}", extra, help);
}

// `ridge help COMMAND` and `ridge --help COMMAND` mean `ridge COMMAND --help`.
Words with_help_as_flag(std::span<const char* const> given) {
  Words words(given.begin(), given.end());
  if (!words.empty() && (words[0] == "help" || words[0] == "--help" || words[0] == "-h")) {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  return words;
}

}  // namespace

int run_command_line(std::span<const char* const> given) {
  const Words words = with_help_as_flag(given);
  const std::string first = words.empty() ? "" : words[0];
  CLI::App app("Ridge runs large language models on GPUs and on the CPU.", "ridge");
  app.set_version_flag("--version", format_text("ridge {}", kVersion));
  app.require_subcommand(1);
  app.allow_windows_style_options(false);  // a prompt or a path may start with a slash
  app.formatter(std::make_shared<ShortHelp>());

  const Command* chosen = nullptr;
  for (const CommandGroup& group : command_groups()) {
    for (const Command& command : group.commands) {
      app.add_subcommand(std::string(command.name), std::string(command.help))->group(std::string(group.heading));
      if (command.name == first) chosen = &command;
    }
  }
  Flags flags;
  Action action;
  if (chosen != nullptr) {
    action = chosen->declare(flags);
    add_flags(*app.get_subcommand(first), flags);
    refuse_llama_flags(first, flags, std::span(words).subspan(1));
  }

  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::CallForVersion& version) {
    write_to(Stream::Output, format_text("{}\n", version.what()));
    return 0;
  } catch (const CLI::Success&) {
    print_help(app, chosen != nullptr ? *chosen : command_groups()[0].commands[0]);
    return 0;
  } catch (const CLI::ParseError& error) {
    if (chosen != nullptr) refuse_arguments(*app.get_subcommand(first), error);
  }
  if (chosen == nullptr) refuse_command(first);
  return action();
}

}  // namespace ridge
