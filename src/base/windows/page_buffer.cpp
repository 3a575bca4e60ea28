#include "base/page_buffer.h"

#include "base/error.h"
#include "base/windows/win32.h"

namespace ridge {

// Large pages need a privilege that users do not have.
PageBuffer::PageBuffer(size_t bytes) {
  if (bytes == 0) return;
  void* memory = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (memory == nullptr) {
    throw InputError("the system refused {} of memory; use a smaller model or context, or enlarge the paging file",
                     format_bytes(bytes));
  }
  memory_ = {memory, Unmap{bytes}};
}

void PageBuffer::Unmap::operator()(void* memory) const { VirtualFree(memory, 0, MEM_RELEASE); }

}  // namespace ridge
