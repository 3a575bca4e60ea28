#include "base/utf8.h"

// Only the macros of these headers are used, so no ICU library is linked.
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>

namespace ridge::unicode {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr std::string_view kLittleEndianMark = "\xFF\xFE";
constexpr std::string_view kBigEndianMark = "\xFE\xFF";

const uint8_t* unsigned_bytes(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

}  // namespace

size_t valid_prefix_size(std::string_view bytes) {
  size_t position = 0;
  while (position < bytes.size()) {
    const Character character = decode(bytes, position);
    if (!character.is_valid) break;
    position += character.size;
  }
  return position;
}

std::string as_utf8(std::string_view bytes) {
  std::string text(bytes.substr(0, valid_prefix_size(bytes)));
  for (size_t position = text.size(); position < bytes.size();) {
    const Character character = decode(bytes, position);
    append(text, character.code);
    position += character.size;
  }
  return text;
}

std::string_view without_unfinished_end(std::string_view bytes) {
  std::ptrdiff_t size = std::ssize(bytes);
  U8_TRUNCATE_IF_INCOMPLETE(unsigned_bytes(bytes), 0, size);
  return bytes.substr(0, size);
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with(kUtf8Mark) ? text.substr(kUtf8Mark.size()) : text;
}

bool has_utf16_mark(std::string_view bytes) {
  return bytes.starts_with(kLittleEndianMark) || bytes.starts_with(kBigEndianMark);
}

std::optional<std::string> from_utf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  const size_t high = bytes.starts_with(kBigEndianMark) ? 0 : 1;
  std::u16string units;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    units += static_cast<char16_t>(unsigned_bytes(bytes)[at + high] << 8 | unsigned_bytes(bytes)[at + 1 - high]);
  }
  std::string text;
  for (size_t at = 0; at < units.size();) {
    UChar32 code = 0;
    U16_NEXT(units, at, units.size(), code);
    // UTF-32 can start with the same mark, and then reads as NULs.
    if (code == 0 || U_IS_SURROGATE(code)) return std::nullopt;
    append(text, code);
  }
  return text;
}

Character decode_multibyte(std::string_view text, size_t position) {
  size_t end = position;
  UChar32 code = 0;
  U8_NEXT(unsigned_bytes(text), end, text.size(), code);
  return {.code = code < 0 ? kReplacement : static_cast<char32_t>(code),
          .size = static_cast<uint32_t>(end - position),
          .is_valid = code >= 0};
}

size_t previous_start(std::string_view text, size_t end) {
  for (size_t size = std::min<size_t>(U8_MAX_LENGTH, end); size > 1; --size) {
    if (decode(text, end - size).size == size) return end - size;
  }
  return end - 1;
}

void append(std::string& text, char32_t code) {
  if (code > 0x10FFFF || U_IS_SURROGATE(code)) code = kReplacement;
  std::array<char, U8_MAX_LENGTH> bytes{};
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, code);
  text.append(bytes.data(), size);
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (size_t position = 0; position < text.size(); position += decode(text, position).size) ++count;
  return count;
}

}  // namespace ridge::unicode
