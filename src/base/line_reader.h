// Interactive input for the chat.

#pragma once

#include <memory>
#include <string>

namespace ridge {

class LineEditor;

struct Line {
  enum class Outcome { Entered, Interrupted, Ended };
  Outcome outcome = Outcome::Entered;
  std::string text;  // without its final line ending; a paste can add others
};

// Reads lines from standard input. On a terminal it prompts on standard error, takes Ctrl-C for giving up the line,
// keeps a paste whole, and offers editing and history, on Linux if the system has libedit.
class LineReader {
 public:
  LineReader();
  ~LineReader();

  Line read(const char* prompt);

 private:
  std::unique_ptr<LineEditor> editor_;
  bool has_read_ = false;
};

}  // namespace ridge
