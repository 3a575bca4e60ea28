// Standard input and output, and Ctrl-C.

#pragma once

#include <chrono>
#include <string_view>

namespace ridge {

enum class Stream { Input = 0, Output = 1, Errors = 2 };

bool is_terminal(Stream stream);

// Whether standard input is a pipe, a socket or a file, and not a terminal, another device or closed.
bool input_is_piped();

// Returns false if standard input has neither data nor an end of file within that time.
bool await_input(std::chrono::milliseconds patience);

// Unbuffered. Throws Error if standard output cannot take the text; a failure of standard error is ignored.
void write_to(Stream stream, std::string_view text);

// While one lives, the first Ctrl-C is only noted and a second ends the process. They may be nested.
class InterruptWatch {
 public:
  InterruptWatch();
  ~InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  bool interrupted() const;

 private:
  void (*previous_)(int) = nullptr;
};

}  // namespace ridge
