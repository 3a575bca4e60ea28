#include "engine/speculation/draft_vocabulary.h"

#include <algorithm>
#include <numeric>
#include <string_view>

namespace ridge {
namespace {

// By the first bytes of UTF-8, since a token may hold only the start of a character.
bool starts_letter_of(Script script, unsigned char byte) {
  if (script == Script::Cyrillic) return byte >= 0xD0 && byte <= 0xD4;               // U+0400 to U+053F
  return script == Script::Cjk && ((byte >= 0xE3 && byte <= 0xED) || byte == 0xEF);  // U+3000 to U+D7FF, full widths
}

}  // namespace

std::vector<uint32_t> frequent_tokens(uint32_t count) {
  std::vector<uint32_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

std::vector<uint32_t> tokens_of(Script script, const Tokenizer& tokenizer) {
  std::vector<uint32_t> tokens;
  for (uint32_t token = 0; token < tokenizer.size(); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    const bool is_ascii = std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; });
    const bool is_of_script =
        std::ranges::any_of(bytes, [&](unsigned char byte) { return starts_letter_of(script, byte); });
    if (is_of_script || (is_ascii && (script == Script::English || token < kFrequentTokens)) || bytes.size() == 1 ||
        tokenizer.is_control(token)) {
      tokens.push_back(token);
    }
  }
  return tokens;
}

}  // namespace ridge
