#pragma once

// The kernel's buffer objects: their bytes, and their mappings for the host and the GPU. Calls return 0 or an errno.

#include <amdgpu_drm.h>

#include <map>
#include <mutex>

#include "core/address_space.h"

namespace emulator {

class Buffers {
 public:
  static Buffers& instance();

  int create(drm_amdgpu_gem_create& request, int descriptor);
  int adopt(drm_amdgpu_gem_userptr& request, int descriptor);
  int close(const drm_gem_close& request);
  int map_for_gpu(const drm_amdgpu_gem_va& request);

  // A program maps a buffer by asking for an offset, and giving that to mmap.
  static int tell_offset(drm_amdgpu_gem_mmap& request);
  static bool is_offset_of_buffer(int64_t offset);
  void* map_for_host(int64_t offset, uint64_t bytes, void* place);

 private:
  // Returns the handle, or 0.
  uint32_t add(uint64_t bytes, uint64_t domains, int descriptor);

  std::mutex mutex_;
  std::map<uint32_t, Pages> pages_;
};

}  // namespace emulator
