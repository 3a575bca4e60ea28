#include "base/private_folder.h"

namespace ridge {

namespace fs = std::filesystem;

std::error_code make_private_folder(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all, error);
  return error;
}

bool anyone_may_write_to(const fs::path& folder) {
  return (fs::status(folder).permissions() & fs::perms::others_write) != fs::perms::none;
}

}  // namespace ridge
