#include "base/printable.h"

#include <cstdint>

#include "base/text_format.h"
#include "base/utf8.h"

namespace ridge {
namespace {

bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

}  // namespace

std::string printable(std::string_view text, size_t limit) {
  std::string result;
  size_t at = 0;
  while (at < text.size() && at < limit) {
    const unicode::Character character = unicode::decode(text, at);
    if (character.is_valid && !is_control(character.code)) {
      result += text.substr(at, character.size);
      at += character.size;
    } else {
      result += text[at] == '\n' ? "\\n" : format_text("\\x{:02x}", static_cast<uint8_t>(text[at]));
      ++at;
    }
  }
  return at < text.size() ? result + "..." : result;
}

}  // namespace ridge
