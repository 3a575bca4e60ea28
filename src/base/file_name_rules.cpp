#include "base/file_name_rules.h"

#include <algorithm>
#include <string>

#include "base/letter_case.h"
#include "base/operating_system.h"
#include "base/split.h"

namespace ridge {
namespace {

bool is_device(std::string_view name) {
  constexpr std::string_view kDevices[] = {"con", "conin$", "conout$", "prn", "aux", "nul"};
  constexpr std::string_view kPorts[] = {"1", "2", "3", "4", "5", "6", "7", "8", "9", "¹", "²", "³"};
  std::string stem = lower_case(name.substr(0, name.find('.')));
  stem.erase(stem.find_last_not_of(' ') + 1);
  if (stem.starts_with("com") || stem.starts_with("lpt")) return std::ranges::count(kPorts, stem.substr(3)) > 0;
  return std::ranges::count(kDevices, stem) > 0;
}

bool is_forbidden(std::string_view name) {
  const bool has_control = std::ranges::any_of(name, [](unsigned char c) { return c < ' '; });
  return has_control || name.find_first_of(R"(<>:"\|?*)") != std::string_view::npos || name.ends_with('.') ||
         name.ends_with(' ') || is_device(name);
}

}  // namespace

bool windows_allows_name(std::string_view path) { return std::ranges::none_of(split(path, '/'), is_forbidden); }

bool system_allows_name(std::string_view path) { return !is_windows() || windows_allows_name(path); }

}  // namespace ridge
