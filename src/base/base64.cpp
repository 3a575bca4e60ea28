#include "base/base64.h"

#include <array>
#include <cstdint>

namespace ridge {
namespace {

constexpr uint8_t kSkipped = 64, kForeign = 65;

constexpr std::array<uint8_t, 256> kValues = [] {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<uint8_t, 256> values{};
  values.fill(kForeign);
  for (size_t i = 0; i < kDigits.size(); ++i) values[static_cast<uint8_t>(kDigits[i])] = static_cast<uint8_t>(i);
  values['-'] = values['+'];
  values['_'] = values['/'];
  for (const char letter : {'=', ' ', '\t', '\r', '\n'}) values[static_cast<uint8_t>(letter)] = kSkipped;
  return values;
}();

}  // namespace

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size() * 3 / 4, '\0');
  char* out = bytes.data();
  uint32_t bits = 0;
  int count = 0;
  for (const char letter : text) {
    const uint8_t value = kValues[static_cast<uint8_t>(letter)];
    if (value == kForeign) return std::nullopt;
    if (value == kSkipped) continue;
    bits = bits << 6 | value;
    count += 6;
    if (count >= 8) *out++ = static_cast<char>(bits >> (count -= 8));
  }
  bytes.resize(out - bytes.data());
  return bytes;
}

}  // namespace ridge
