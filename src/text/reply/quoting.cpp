#include "text/reply/quoting.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace ridge {
namespace {

constexpr uint8_t kShortestFence = 3;
constexpr uint8_t kCodeIndent = 4;
// Longer runs and margins count as these.
constexpr int kLongestRun = 12;
constexpr int kLastColumn = 12;

bool is_among(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }
bool is_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

}  // namespace

void Quoting::read(char byte) {
  if (run_.length > 0 && byte != run_.mark) end_run(byte);
  if (byte == '`' || (byte == '~' && is_in_margin())) {
    run_ = {byte, static_cast<uint8_t>(std::min(run_.length + 1, kLongestRun))};
  } else if (byte == '\n') {
    end_line();
  } else {
    read_in_line(byte);
  }
}

void Quoting::read_in_line(char byte) {
  const bool is_space = is_among(byte, " \t\r"), is_prose = code_ != Code::Fence;
  if (is_in_margin() && (is_space || byte == '>' || (is_prose && is_among(byte, "-*+.)0123456789")))) {
    column_ = std::min(column_ + (byte == '\t' ? kCodeIndent : 1), kLastColumn);
    is_block_quote_ |= byte == '>' && line_ == Line::Blank && is_prose;
    if (!is_space) line_ = Line::Margin;
  } else if (!is_space && line_ != Line::Opening) {
    line_ = Line::Text;
    column_ = 0;
  }
}

void Quoting::end_run(char next) {
  const Run run = std::exchange(run_, {});
  const bool is_inline = code_ != Code::None;
  // Models also open a fence at the end of a sentence, which Markdown does not allow.
  const bool is_block = is_in_margin() || (!is_inline && (is_letter(next) || next == '\n'));
  if (code_ == Code::Fence) {
    end_run_in_fence(run);
  } else if (run.length >= kShortestFence && is_block && !(code_ == Code::InlineCall && run == opening_)) {
    code_ = Code::Fence;
    opening_ = run;
    fence_column_ = is_in_margin() ? column_ : kLastColumn;
    line_ = Line::Opening;
  } else {
    line_ = Line::Text;
    if (run == opening_) close_code();
    if (!is_inline && run.mark == '`') {
      code_ = is_among(next, "<[{") ? Code::InlineCall : Code::Inline;
      opening_ = run;
    }
  }
  column_ = 0;
}

void Quoting::end_run_in_fence(Run run) {
  if (line_ != Line::Opening) {
    const bool matches = run.mark == opening_.mark && run.length >= opening_.length;
    line_ = matches && is_in_margin() && column_ < fence_column_ + kCodeIndent ? Line::Closing : Line::Text;
  } else if (run == opening_) {
    close_code();  // it was inline code after all
    line_ = Line::Text;
  }
}

void Quoting::end_line() {
  if (line_ == (code_ == Code::Fence ? Line::Closing : Line::Blank)) close_code();
  line_ = Line::Blank;
  column_ = 0;
  is_block_quote_ = false;
}

void Quoting::close_code() {
  code_ = Code::None;
  opening_ = {};
  fence_column_ = 0;
}

Quoted Quoting::of_call() const {
  Quoting then = *this;
  if (run_.length > 0) then.end_run('<');
  // Gemma and Mistral start a call straight after their text, which may end with a fence.
  if (then.code_ == Code::Fence) return then.line_ == Line::Closing ? Quoted::No : Quoted::Yes;
  const bool is_indented = then.line_ == Line::Blank && column_ >= kCodeIndent;
  if (then.code_ == Code::InlineCall || is_indented || (is_block_quote_ && then.is_in_margin())) return Quoted::Yes;
  return then.code_ == Code::Inline || is_block_quote_ ? Quoted::Perhaps : Quoted::No;
}

}  // namespace ridge
