#include "base/time_parts.h"

#include <array>

namespace ridge {

std::tm present_time_parts() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  return parts;
}

std::string format_time_parts(const std::tm& parts, const std::string& pattern) {
  std::array<char, 4096> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern.c_str(), &parts)};
}

}  // namespace ridge
