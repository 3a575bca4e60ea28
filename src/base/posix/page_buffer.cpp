#include "base/page_buffer.h"

#include <sys/mman.h>

#include "base/error.h"

namespace ridge {

PageBuffer::PageBuffer(size_t bytes) {
  if (bytes == 0) return;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw InputError("the system refused {} of memory; use a smaller model or context", format_bytes(bytes));
  }
  madvise(memory, bytes, MADV_HUGEPAGE);
  memory_ = {memory, Unmap{bytes}};
}

void PageBuffer::Unmap::operator()(void* memory) const { munmap(memory, bytes); }

}  // namespace ridge
