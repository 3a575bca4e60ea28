#include "base/resources.h"

#include <algorithm>

namespace ridge {

uint64_t reserved_memory(const std::filesystem::path& root) {
  constexpr uint64_t kLeastReserve = uint64_t{4} << 30;
  const uint64_t total = total_memory(root);
  return std::max(total / 8, std::min(total / 3, kLeastReserve));
}

uint64_t spare_memory(const std::filesystem::path& root) {
  const uint64_t lockable = lockable_memory(root);
  return lockable - std::min(lockable, reserved_memory(root));
}

}  // namespace ridge
