// Parses the command line and answers --help. Only its source includes CLI11, which is slow to compile.

#pragma once

#include <span>

namespace ridge {

// Runs the subcommand that the words after the program's name ask for, and returns its exit status. Throws InputError
// for a command line that makes no sense.
int run_command_line(std::span<const char* const> words);

}  // namespace ridge
