#include "base/local_time.h"

#include <array>
#include <ctime>

namespace ridge {

std::string format_local_time(const std::string& pattern) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  std::array<char, 4096> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern.c_str(), &parts)};
}

}  // namespace ridge
