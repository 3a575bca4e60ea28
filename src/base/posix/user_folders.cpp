#include "base/user_folders.h"

#include "base/environment.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

fs::path own_folder(const char* variable, const char* usual) {
  if (const std::optional<std::string> folder = environment_variable(variable))
    return fs::path(with_home(*folder)) / "ridge";
  const fs::path home = home_folder();
  return home.empty() ? home : home / usual / "ridge";
}

}  // namespace

fs::path home_folder() { return environment_variable("HOME").value_or(""); }

fs::path own_cache_folder() { return own_folder("XDG_CACHE_HOME", ".cache"); }

fs::path own_settings_folder() { return own_folder("XDG_CONFIG_HOME", ".config"); }

}  // namespace ridge
