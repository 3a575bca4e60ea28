#include "base/process.h"

#include "base/error.h"
#include "base/printable.h"

namespace ridge {

std::string ProcessResult::failure() const {
  if (timed_out) return "it ran out of time";
  std::string_view text = errors.empty() ? output : errors;
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
  return format_text("status {}{}{}", status, text.empty() ? "" : ": ",
                     printable(text.substr(text.rfind('\n') + 1), 300));
}

CommandLine split_words(std::string_view text) {
  CommandLine words;
  char quote = 0;
  bool in_word = false;
  for (const char letter : text) {
    if (quote == 0 && (letter == ' ' || letter == '\t' || letter == '\n')) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) throw InputError("'{}' has an open quote; close it", printable(text));
  return words;
}

}  // namespace ridge
