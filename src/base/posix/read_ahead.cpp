#include "base/read_ahead.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace ridge {

void read_ahead(std::span<const std::byte> bytes) {
  static const auto kPageBytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % kPageBytes;
  madvise(const_cast<std::byte*>(bytes.data() - before), before + bytes.size(), MADV_WILLNEED);
}

}  // namespace ridge
