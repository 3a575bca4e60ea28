// The terminal's side of LineReader.

#pragma once

#include <memory>
#include <string>

#include "base/terminal.h"

namespace ridge {

// Lets the user type at the terminal that is standard input.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  // Returns the line with its ending, or without one if the input ended or the watch was interrupted. A paste stays
  // whole.
  std::string read(const char* prompt, const InterruptWatch& watch);

 private:
  class State;
  std::unique_ptr<State> state_;
};

// The next line of standard input with its ending, or nothing at the end. Throws InputError if it is too long.
std::string read_plain_line();

}  // namespace ridge
