#pragma once

// Follows Markdown's code and quotations through a reply, so that a call that is only shown is not taken for one.

#include <compare>
#include <cstdint>

namespace ridge {

enum class Quoted {
  No,
  Perhaps,  // after a backtick that may never be matched, or further along a line of a block quote
  Yes,      // in a fence, an indented block or a block quote, or in inline code that opens with the call
};

// It has so few states that the grammar can be built from them, and so always agrees with the parser.
class Quoting {
 public:
  void read(char byte);
  // Of a call that would start with the next byte.
  Quoted of_call() const;

  auto operator<=>(const Quoting&) const = default;

 private:
  enum class Code : uint8_t { None, Inline, InlineCall, Fence };
  enum class Line : uint8_t {
    Blank,
    Margin,  // so far only the marks of lists and block quotes
    Text,
    Opening,  // of the fence
    Closing,
  };
  struct Run {
    char mark = 0;
    uint8_t length = 0;

    auto operator<=>(const Run&) const = default;
  };

  bool is_in_margin() const { return line_ == Line::Blank || line_ == Line::Margin; }
  void read_in_line(char byte);
  void end_run(char next);
  void end_run_in_fence(Run run);
  void end_line();
  void close_code();

  Code code_ = Code::None;
  Run opening_;               // of that code
  uint8_t fence_column_ = 0;  // where it stood
  Run run_;                   // of backticks or tildes, which may go on
  Line line_ = Line::Blank;
  uint8_t column_ = 0;  // counted only in the margin
  bool is_block_quote_ = false;
};

}  // namespace ridge
