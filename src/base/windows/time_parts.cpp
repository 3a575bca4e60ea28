#include "base/time_parts.h"

#include <array>
#include <string_view>

#include "base/windows/win32.h"

namespace ridge {
namespace {

// Windows writes %#d for glibc's %-d, and fails on a conversion that it does not know, which glibc prints as it is.
std::string for_windows(std::string_view pattern) {
  constexpr std::string_view kKnown = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%";
  std::string result;
  for (size_t i = 0; i < pattern.size(); ++i) {
    result += pattern[i];
    if (pattern[i] != '%') continue;
    const bool is_unpadded = pattern.substr(i + 1).starts_with('-');
    const size_t letter = i + (is_unpadded ? 2 : 1);
    if (letter >= pattern.size() || kKnown.find(pattern[letter]) == std::string_view::npos) {
      result += '%';
      continue;
    }
    if (is_unpadded) result += '#';
    result += pattern[i = letter];
  }
  return result;
}

}  // namespace

std::tm present_time_parts() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_s(&parts, &now);
  return parts;
}

std::string format_time_parts(const std::tm& parts, const std::string& pattern) {
  std::array<wchar_t, 4096> text{};
  return narrow({text.data(), std::wcsftime(text.data(), text.size(), wide(for_windows(pattern)).c_str(), &parts)});
}

}  // namespace ridge
