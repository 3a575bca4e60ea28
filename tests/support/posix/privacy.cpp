#include "support/privacy.h"

namespace ridge::test {

bool is_private(const std::filesystem::path& path) {
  using enum std::filesystem::perms;
  return std::filesystem::status(path).permissions() == (is_directory(path) ? owner_all : owner_read | owner_write);
}

}  // namespace ridge::test
