#include "base/windows/zero_views.h"

#include <algorithm>

#include "base/windows/win32.h"

namespace ridge {
namespace {

constexpr size_t kBlockBytes = size_t{16} << 20;

}  // namespace

bool map_zero_views(void* start, size_t bytes) {
  const OwnedHandle block(CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READONLY, 0, kBlockBytes, nullptr));
  for (size_t done = 0; done < bytes; done += kBlockBytes) {
    const size_t size = std::min(kBlockBytes, bytes - done);
    if (MapViewOfFileEx(block.get(), FILE_MAP_READ, 0, 0, size, static_cast<char*>(start) + done) == nullptr) {
      unmap_views(start, done);
      return false;
    }
  }
  return true;
}

// From the end, so that only addresses that are still ours are looked at.
void unmap_views(void* start, size_t bytes) {
  for (char* end = static_cast<char*>(start) + bytes; end > start;) {
    MEMORY_BASIC_INFORMATION view{};
    if (VirtualQuery(end - 1, &view, sizeof view) == 0 || UnmapViewOfFile(view.AllocationBase) == FALSE) return;
    end = static_cast<char*>(view.AllocationBase);
  }
}

}  // namespace ridge
