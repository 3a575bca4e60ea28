#include "text/unicode/utf8.h"

#include <algorithm>

namespace ridge::unicode {

Character decode_multibyte(std::string_view text, size_t position) {
  const auto lead = static_cast<uint8_t>(text[position]);
  if (lead < 0xC2 || lead > 0xF4) return {};
  const uint32_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and numbers above U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> size);
  for (uint32_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (position + i == text.size()) return {kReplacement, i, Character::State::CutShort};
    const auto byte = static_cast<uint8_t>(text[position + i]);
    if (byte < low || byte > high) return {kReplacement, i, Character::State::Invalid};
    code = code << 6 | (byte & 0x3F);
  }
  return {code, size, Character::State::Valid};
}

size_t previous_start(std::string_view text, size_t end) {
  for (size_t size = std::min<size_t>(4, end); size > 1; --size) {
    if (decode(text, end - size).size == size) return end - size;
  }
  return end - 1;
}

void append(std::string& text, char32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) code = kReplacement;
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> trailing | code >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (size_t position = 0; position < text.size(); position += decode(text, position).size) ++count;
  return count;
}

size_t valid_prefix_size(std::string_view text) {
  size_t position = 0;
  while (position < text.size()) {
    if (static_cast<uint8_t>(text[position]) < 0x80) {
      ++position;
      continue;
    }
    const Character character = decode_multibyte(text, position);
    if (!character.is_valid()) break;
    position += character.size;
  }
  return position;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace ridge::unicode
