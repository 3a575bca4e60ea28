#include "base/user_folders.h"

namespace ridge {

namespace fs = std::filesystem;

std::string with_home(std::string_view path) {
  const bool has_tilde =
      path.size() > 1 && path[0] == '~' && (path[1] == '/' || path[1] == fs::path::preferred_separator);
  const fs::path home = has_tilde ? home_folder() : fs::path();
  return home.empty() ? std::string(path) : (home / path.substr(2)).make_preferred().string();
}

}  // namespace ridge
