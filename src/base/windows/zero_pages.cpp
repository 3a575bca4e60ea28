#include "base/zero_pages.h"

#include "base/error.h"
#include "base/windows/win32.h"
#include "base/windows/zero_views.h"

namespace ridge {

std::shared_ptr<const std::byte> zero_pages(size_t bytes) {
  if (bytes == 0) return nullptr;
  // Another thread may take the range between finding it and filling it, though others allocate from the bottom.
  constexpr int kAttempts = 8;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    void* range = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_TOP_DOWN, PAGE_NOACCESS);
    if (range == nullptr) break;
    VirtualFree(range, 0, MEM_RELEASE);
    if (map_zero_views(range, bytes)) {
      return {static_cast<std::byte*>(range), [bytes](std::byte* start) { unmap_views(start, bytes); }};
    }
  }
  throw InputError("the system refused {} of address space; use a smaller model", format_bytes(bytes));
}

}  // namespace ridge
