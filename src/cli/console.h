#pragma once

// Results go to standard output and all else to standard error. No control character that came from a file or a model
// reaches a terminal.

#include <string>
#include <string_view>
#include <vector>

#include "base/message.h"

namespace ridge {

// Byte for byte, unless standard output is a terminal.
void print(std::string_view text);

// One line on standard error; `complain` names the program first. Settings are named by their flags.
void note(const Message& line);
void complain(const Message& line) noexcept;

// Any bytes can be tokenized, but text in another encoding gives the model nonsense.
void note_if_not_utf8(std::string_view text, std::string_view name);

// Aligns the cells in columns. `alignment` has an 'l' or an 'r' for each.
using TableRow = std::vector<std::string>;
void print_table(std::vector<TableRow> rows, std::string_view alignment);

// A line on standard error that is redrawn in place and then erased, if that is a terminal.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  // A fraction of 1 erases the line.
  void show(std::string_view label, double fraction);
  void erase() noexcept;

 private:
  std::string shown_;
};

}  // namespace ridge
