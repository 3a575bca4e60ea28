#include "base/zero_pages.h"

#include <sys/mman.h>

#include "base/error.h"

namespace ridge {

std::shared_ptr<const std::byte> zero_pages(size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    throw InputError("the system refused {} of address space; raise its limit, or use a smaller model",
                     format_bytes(bytes));
  }
  return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
}

}  // namespace ridge
