#include "base/read_ahead.h"

#include "base/windows/win32.h"

namespace ridge {

void read_ahead(std::span<const std::byte> bytes) {
  WIN32_MEMORY_RANGE_ENTRY range{const_cast<std::byte*>(bytes.data()), bytes.size()};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

}  // namespace ridge
