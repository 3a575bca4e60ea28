#include "base/line_reader.h"

#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/line_editor.h"
#include "base/terminal.h"
#include "base/text_file.h"
#include "base/utf8.h"

namespace ridge {
namespace {

// A file from Windows may start with a byte order mark.
std::string read_first_line() {
  const std::string line = read_plain_line();
  if (unicode::has_utf16_mark(line)) {
    throw InputError("standard input is UTF-16, which a chat cannot read line by line; save it as UTF-8");
  }
  return std::string(unicode::without_byte_order_mark(line));
}

Line entered(std::string text) {
  if (text.empty()) return {Line::Outcome::Ended};
  if (text.ends_with('\n')) text.pop_back();
  if (text.ends_with('\r')) text.pop_back();
  return {Line::Outcome::Entered, std::move(text)};
}

}  // namespace

std::string read_plain_line() {
  std::string line;
  for (int byte = 0; byte != '\n' && (byte = std::getchar()) != EOF;) {
    line += static_cast<char>(byte);
    if (line.size() > kLargestTextFile) {
      throw InputError("a line is longer than {}; shorten it", format_bytes(kLargestTextFile));
    }
  }
  std::clearerr(stdin);
  return line;
}

LineReader::LineReader() : editor_(is_terminal(Stream::Input) ? std::make_unique<LineEditor>() : nullptr) {}

LineReader::~LineReader() = default;

Line LineReader::read(const char* prompt) {
  if (!editor_) return entered(std::exchange(has_read_, true) ? read_plain_line() : read_first_line());
  const InterruptWatch watch;
  std::string text = editor_->read(prompt, watch);
  if (!text.ends_with('\n')) write_to(Stream::Errors, "\n");
  return watch.interrupted() ? Line{Line::Outcome::Interrupted} : entered(std::move(text));
}

}  // namespace ridge
