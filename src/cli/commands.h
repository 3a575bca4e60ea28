// The subcommands. Each has a file with its options, its flags and the text that it prints.

#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "cli/flags.h"
#include "cli/model_settings.h"

namespace ridge {

// Runs a subcommand whose flags have been parsed, and returns the exit status.
using Action = std::function<int()>;

// Makes a subcommand's options, binds its flags to them, and returns the action that will run with them. If a
// flag names a model, the action adds that model's stored settings.
template <class Options>
Action with_options(Flags& flags, void (*declare)(Flags&, Options&), int (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  declare(flags, *options);
  return [=, &flags] {
    const std::optional<hub::CatalogueEntry> model = named_model(flags);
    return model ? run(options_for(*model, declare, flags)) : run(*options);
  };
}

Action run_command(Flags& flags);
Action serve_command(Flags& flags);
Action connect_command(Flags& flags);
Action pull_command(Flags& flags);
Action list_command(Flags& flags);
Action remove_command(Flags& flags);
Action inspect_command(Flags& flags);
Action convert_command(Flags& flags);
Action doctor_command(Flags& flags);
Action bench_command(Flags& flags);
Action tune_command(Flags& flags);
Action profile_command(Flags& flags);
Action eval_command(Flags& flags);
Action tokenize_command(Flags& flags);
Action render_command(Flags& flags);
Action compare_command(Flags& flags);
Action bisect_command(Flags& flags);
Action optimize_command(Flags& flags);
Action audit_command(Flags& flags);

struct Command {
  std::string_view name;
  Action (*declare)(Flags&);
  std::string_view help;
  std::string_view example;  // what follows the name
};

struct CommandGroup {
  std::string_view heading;
  std::span<const Command> commands;
};

// In the order of --help.
std::span<const CommandGroup> command_groups();

}  // namespace ridge
