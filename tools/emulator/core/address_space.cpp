#include "core/address_space.h"

#include <sys/mman.h>

#include "core/faults.h"

namespace emulator {
namespace {

constexpr int kUnbacked = MAP_ANONYMOUS | MAP_NORESERVE;

std::byte* checked(void* mapping) {
  if (mapping == MAP_FAILED) stop("the host refused to map memory; lift any limit on address space or overcommit");
  return static_cast<std::byte*>(mapping);
}

}  // namespace

std::byte* address_space() {
  static std::byte* const start = [] {
    std::byte* room = checked(mmap(nullptr, 2 * (kAddressMask + 1), PROT_NONE, MAP_PRIVATE | kUnbacked, -1, 0));
    return room + (-reinterpret_cast<uint64_t>(room) & kAddressMask);
  }();
  return start;
}

Pages::Pages(uint64_t bytes)
    : data_(checked(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | kUnbacked, -1, 0))), bytes_(bytes) {}

Pages::~Pages() { munmap(data_, bytes_); }

void* Pages::map(uint64_t offset, uint64_t bytes, void* place) const {
  // With an old size of 0, this makes a second mapping of shared pages.
  return checked(mremap(data_ + offset, 0, bytes, MREMAP_MAYMOVE | (place != nullptr ? MREMAP_FIXED : 0), place));
}

void unmap_addresses(uint64_t address, uint64_t bytes) {
  checked(mmap(at_address(address), bytes, PROT_NONE, MAP_FIXED | MAP_PRIVATE | kUnbacked, -1, 0));
}

}  // namespace emulator
