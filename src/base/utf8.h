// UTF-8 for the whole program: checking, repairing and walking it. utfcpp does the decoding and encoding.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ridge::unicode {

inline constexpr char32_t kReplacement = 0xFFFD;

size_t valid_prefix_size(std::string_view bytes);
inline bool is_utf8(std::string_view bytes) { return valid_prefix_size(bytes) == bytes.size(); }

// Bytes that form no character become U+FFFD.
std::string as_utf8(std::string_view bytes);

// Leaves out a last sequence that is no character yet, so that as_utf8 gives the same text wherever a stream is cut.
std::string_view without_unfinished_end(std::string_view bytes);

std::string_view without_byte_order_mark(std::string_view text);
bool has_utf16_mark(std::string_view bytes);

// Converts bytes that start with UTF-16's byte order mark. Gives nothing if the rest is not UTF-16 text.
std::optional<std::string> from_utf16(std::string_view bytes);

// A character, or one byte that starts none.
struct Character {
  char32_t code = kReplacement;
  uint32_t size = 1;
  bool is_valid = false;
};

Character decode_multibyte(std::string_view text, size_t position);

inline Character decode(std::string_view text, size_t position) {
  const auto lead = static_cast<uint8_t>(text[position]);
  return lead < 0x80 ? Character{lead, 1, true} : decode_multibyte(text, position);
}

// Where the character that ends at `end` starts.
size_t previous_start(std::string_view text, size_t end);

// Surrogates and numbers beyond Unicode become U+FFFD.
void append(std::string& text, char32_t code);

size_t count_characters(std::string_view text);

// Unicode's White_Space property.
constexpr bool is_white_space(char32_t code) {
  return (code >= 9 && code <= 13) || code == ' ' || code == 0x85 || code == 0xA0 || code == 0x1680 ||
         (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F ||
         code == 0x3000;
}

// The first position from `begin`, or the last before `end`, at which the characters stop satisfying the predicate.
template <class Predicate>
size_t skip_forward(std::string_view text, size_t begin, const Predicate& predicate) {
  while (begin < text.size()) {
    const Character character = decode(text, begin);
    if (!predicate(character.code)) break;
    begin += character.size;
  }
  return begin;
}

template <class Predicate>
size_t skip_backward(std::string_view text, size_t begin, size_t end, const Predicate& predicate) {
  while (end > begin) {
    const size_t start = previous_start(text, end);
    if (start < begin || !predicate(decode(text, start).code)) break;
    end = start;
  }
  return end;
}

}  // namespace ridge::unicode
