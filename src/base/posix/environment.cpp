#include "base/environment.h"

#include <cstdlib>
#include <mutex>

namespace ridge {
namespace {

std::mutex mutex;  // a server opens a GPU, which may set a variable, while other threads answer requests

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const std::lock_guard lock(mutex);
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

void set_environment_variable(const char* name, const std::string& value) {
  const std::lock_guard lock(mutex);
  setenv(name, value.c_str(), 1);
}

}  // namespace ridge
