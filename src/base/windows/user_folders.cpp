#include "base/user_folders.h"

#include "base/environment.h"

namespace ridge {

namespace fs = std::filesystem;

// Python, Go and Node ignore HOME here, so the programs whose models Ridge reads do too.
fs::path home_folder() { return environment_variable("USERPROFILE").value_or(""); }

fs::path own_cache_folder() {
  const fs::path own = own_settings_folder();
  return own.empty() ? own : own / "cache";
}

// Not the roaming folder, since the settings name this machine's files and devices.
fs::path own_settings_folder() {
  const std::optional<std::string> local = environment_variable("LOCALAPPDATA");
  return local ? fs::path(*local) / "ridge" : fs::path();
}

}  // namespace ridge
