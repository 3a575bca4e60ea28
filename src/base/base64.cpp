#include "base/base64.h"

#include <array>
#include <cstdint>

namespace ridge {
namespace {

constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr uint8_t kSkipped = 64, kForeign = 65;

constexpr std::array<uint8_t, 256> kValues = [] {
  std::array<uint8_t, 256> values{};
  values.fill(kForeign);
  for (size_t i = 0; i < kDigits.size(); ++i) values[static_cast<uint8_t>(kDigits[i])] = static_cast<uint8_t>(i);
  values['-'] = values['+'];
  values['_'] = values['/'];
  for (const char letter : {'=', ' ', '\t', '\r', '\n'}) values[static_cast<uint8_t>(letter)] = kSkipped;
  return values;
}();

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  char* out = text.data();
  uint32_t bits = 0;
  int count = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6;) *out++ = kDigits[bits >> (count -= 6) & 63];
  }
  if (count > 0) *out = kDigits[bits << (6 - count) & 63];
  return text;
}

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
