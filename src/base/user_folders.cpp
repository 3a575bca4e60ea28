#include "base/user_folders.h"

namespace ridge {

namespace fs = std::filesystem;

std::string with_home(std::string_view path) {
  const std::string native_prefix{'~', fs::path::preferred_separator};
  const bool has_tilde = path.starts_with("~/") || path.starts_with(native_prefix);
  const fs::path home = has_tilde ? home_folder() : fs::path();
  return home.empty() ? std::string(path) : (home / path.substr(2)).make_preferred().string();
}

}  // namespace ridge
