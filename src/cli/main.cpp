// The entry point of `ridge`.

#include <algorithm>

#include "cli/command_line.h"
#include "cli/exit_status.h"

int main(int count, char** arguments) {
  return ridge::report_errors(
      [&] { return ridge::run_command_line({arguments + std::min(count, 1), arguments + count}); });
}
