#include "base/environment.h"

#include "base/windows/win32.h"

namespace ridge {

std::optional<std::string> environment_variable(const char* name) {
  constexpr size_t kLongestValue = 32767;
  std::wstring value(kLongestValue, 0);
  value.resize(GetEnvironmentVariableW(wide(name).c_str(), value.data(), value.size() + 1));
  return value.empty() ? std::nullopt : std::optional(narrow(value));
}

// This sets the C library's copy too, which other libraries read.
void set_environment_variable(const char* name, const std::string& value) {
  _wputenv_s(wide(name).c_str(), wide(value).c_str());
}

}  // namespace ridge
