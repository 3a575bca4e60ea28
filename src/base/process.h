// Starts other programs.

#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ridge {

using CommandLine = std::vector<std::string>;

struct ProcessSettings {
  std::filesystem::path folder;  // the present one if empty
  std::string input;
  double most_seconds = 3600;
};

struct ProcessResult {
  int status = 0;  // as a shell gives it
  bool timed_out = false;
  std::string output;
  std::string errors;

  bool succeeded() const { return status == 0; }

  // One line on why not.
  std::string failure() const;
};

// Runs a program from the PATH, without a shell. It and all that it starts end when it does, when its time is up, or
// when this process dies.
ProcessResult run_process(const CommandLine& command, const ProcessSettings& settings = {});

// Runs `work` in a child process, and again, up to `restarts` times, if a signal kills that. Ctrl-C and SIGTERM end the
// child instead of this process. Returns its last status. On Windows it throws InputError.
int supervise(const std::function<int()>& work, int restarts);

// Splits at white space outside quotes, and expands nothing. Throws InputError for an open quote.
CommandLine split_words(std::string_view text);

std::filesystem::path own_program();

}  // namespace ridge
