// A read position in streamed text.

#pragma once

#include <algorithm>
#include <string_view>

#include "text/reply/call_syntax.h"

namespace ridge {

// Reads text that may be incomplete. If more text could change a read's result, the read fails and sets `is_starved`,
// and the caller tries again later.
struct Cursor {
  std::string_view text;
  size_t position = 0;
  bool is_starved = false;

  std::string_view rest() const { return text.substr(position); }

  bool sees(std::string_view expected) {
    if (rest().size() < expected.size() && expected.starts_with(rest())) is_starved = true;
    return rest().starts_with(expected);
  }

  bool take(std::string_view expected) {
    if (!sees(expected)) return false;
    position += expected.size();
    return true;
  }

  void skip(std::string_view bytes) { position = std::min(text.find_first_not_of(bytes, position), text.size()); }

  // Skips white space only if the expected text follows it.
  bool take_after_space(std::string_view expected) {
    const size_t start = position;
    skip(kWhiteSpace);
    if (take(expected)) return true;
    position = start;
    return false;
  }

  // The text before the first of some bytes, which is left unread.
  std::string_view take_until(std::string_view bytes) {
    const size_t start = position;
    position = std::min(text.find_first_of(bytes, position), text.size());
    is_starved |= position == text.size();
    return text.substr(start, position - start);
  }
};

}  // namespace ridge
