#include "base/write_time.h"

namespace ridge {

std::filesystem::file_time_type write_time(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::last_write_time(path, ignored);
}

}  // namespace ridge
