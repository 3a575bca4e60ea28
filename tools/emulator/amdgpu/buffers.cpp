#include "amdgpu/buffers.h"

#include <bit>
#include <cerrno>
#include <cstring>

#include "amdgpu/heaps.h"

namespace emulator {
namespace {

// No file has an offset with this bit. The handle lies below it.
constexpr int64_t kOffsetMark = int64_t{1} << 61;
constexpr unsigned kHandleShift = 12;
constexpr uint64_t kPageBytes = 4096;

}  // namespace

Buffers& Buffers::instance() {
  static auto* const buffers = new Buffers;
  return *buffers;
}

uint32_t Buffers::add(uint64_t bytes, uint64_t domains, int descriptor) {
  bytes = (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
  uint32_t handle = 1;
  for (auto taken = pages_.begin(); taken != pages_.end() && taken->first == handle; ++taken) ++handle;
  if (!Heaps::instance().add(handle, bytes, domains, descriptor)) return 0;
  pages_.try_emplace(handle, bytes);
  return handle;
}

int Buffers::create(drm_amdgpu_gem_create& request, int descriptor) {
  const std::lock_guard lock(mutex_);
  const uint32_t handle = add(request.in.bo_size, request.in.domains, descriptor);
  if (handle == 0) return ENOMEM;
  request.out = {handle};
  return 0;
}

// The program's own pages cannot be mapped twice, so a copy of them takes their place.
int Buffers::adopt(drm_amdgpu_gem_userptr& request, int descriptor) {
  const std::lock_guard lock(mutex_);
  request.handle = add(request.size, AMDGPU_GEM_DOMAIN_GTT, descriptor);
  if (request.handle == 0) return ENOMEM;
  void* place = std::bit_cast<void*>(request.addr);
  const Pages& pages = pages_.at(request.handle);
  std::memcpy(pages.data(), place, request.size);
  pages.map(0, request.size, place);
  return 0;
}

int Buffers::close(const drm_gem_close& request) {
  const std::lock_guard lock(mutex_);
  Heaps::instance().remove(request.handle);
  return pages_.erase(request.handle) != 0 ? 0 : EINVAL;
}

int Buffers::map_for_gpu(const drm_amdgpu_gem_va& request) {
  const std::lock_guard lock(mutex_);
  const bool maps = request.operation == AMDGPU_VA_OP_MAP || request.operation == AMDGPU_VA_OP_REPLACE;
  if (maps && pages_.contains(request.handle)) {
    pages_.at(request.handle).map(request.offset_in_bo, request.map_size, at_address(request.va_address));
  } else {
    unmap_addresses(request.va_address, request.map_size);
  }
  return 0;
}

int Buffers::tell_offset(drm_amdgpu_gem_mmap& request) {
  request.out.addr_ptr = kOffsetMark | uint64_t{request.in.handle} << kHandleShift;
  return 0;
}

bool Buffers::is_offset_of_buffer(int64_t offset) { return offset > 0 && (offset & kOffsetMark) != 0; }

void* Buffers::map_for_host(int64_t offset, uint64_t bytes, void* place) {
  const std::lock_guard lock(mutex_);
  return pages_.at(static_cast<uint32_t>(offset >> kHandleShift)).map(0, bytes, place);
}

}  // namespace emulator
