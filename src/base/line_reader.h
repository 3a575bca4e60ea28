// Interactive input for the chat.

#pragma once

#include <memory>
#include <string>

namespace ridge {

struct Line {
  enum class Outcome { Entered, Interrupted, Ended };
  Outcome outcome = Outcome::Entered;
  std::string text;  // without its final line ending; a paste can add others
};

// Reads lines from standard input. On a terminal it prompts on standard error, takes Ctrl-C for giving up the line,
// keeps a paste whole, and offers editing and history if the system has libedit.
class LineReader {
 public:
  LineReader();
  ~LineReader();

  Line read(const char* prompt);

 private:
  class Editor;
  std::unique_ptr<Editor> editor_;
  bool has_read_ = false;
};

}  // namespace ridge
