#include "base/utf8.h"

#include <utf8.h>

#include <algorithm>
#include <iterator>
#include <ranges>

namespace ridge::unicode {
namespace {

constexpr size_t kLongestCharacter = 4;
constexpr std::string_view kLittleEndianMark = "\xFF\xFE";
constexpr std::string_view kBigEndianMark = "\xFE\xFF";

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

size_t valid_prefix_size(std::string_view bytes) {
  return utf8::find_invalid(bytes.begin(), bytes.end()) - bytes.begin();
}

std::string as_utf8(std::string_view bytes) { return utf8::replace_invalid(bytes); }

std::string_view without_unfinished_end(std::string_view bytes) {
  const size_t after_lead = bytes.rend() - std::find_if_not(bytes.rbegin(), bytes.rend(), is_continuation);
  return after_lead == 0 || decode(bytes, after_lead - 1).is_valid ? bytes : bytes.substr(0, after_lead - 1);
}

std::string_view without_byte_order_mark(std::string_view text) {
  return utf8::starts_with_bom(text) ? text.substr(std::size(utf8::bom)) : text;
}

bool has_utf16_mark(std::string_view bytes) {
  return bytes.starts_with(kLittleEndianMark) || bytes.starts_with(kBigEndianMark);
}

std::optional<std::string> from_utf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  const size_t high = bytes.starts_with(kBigEndianMark) ? 0 : 1;
  const auto unit = [&](size_t index) {
    return static_cast<char16_t>(uint8_t(bytes[2 * index + high]) << 8 | uint8_t(bytes[2 * index + 1 - high]));
  };
  const auto units = std::views::iota(size_t{1}, bytes.size() / 2) | std::views::transform(unit);
  std::string text;
  try {
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    return std::nullopt;
  }
  // UTF-32 can start with the same mark, and then reads as NULs.
  return text.find('\0') == std::string::npos ? std::optional(std::move(text)) : std::nullopt;
}

Character decode_multibyte(std::string_view text, size_t position) {
  const std::string_view bytes = text.substr(position, kLongestCharacter);
  if (valid_prefix_size(bytes) == 0) return {};
  const char* end = bytes.data();
  const char32_t code = utf8::unchecked::next(end);
  return {.code = code, .size = static_cast<uint32_t>(end - bytes.data()), .is_valid = true};
}

size_t previous_start(std::string_view text, size_t end) {
  for (size_t size = std::min(kLongestCharacter, end); size > 1; --size) {
    if (decode(text, end - size).size == size) return end - size;
  }
  return end - 1;
}

void append(std::string& text, char32_t code) {
  const bool exists = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  utf8::append(exists ? code : kReplacement, text);
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (size_t position = 0; position < text.size(); position += decode(text, position).size) ++count;
  return count;
}

}  // namespace ridge::unicode
