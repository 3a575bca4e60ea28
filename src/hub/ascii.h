// Helpers for parsing names and addresses.

#pragma once

#include <algorithm>
#include <string_view>

namespace ridge::hub {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_visible(char c) { return c > ' ' && c < 0x7f; }

// A character of a host's or a repository's name.
inline bool is_name_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '.' || c == '_';
}

inline bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

// Removes and returns what comes before the first separator, and drops that too.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

}  // namespace ridge::hub
