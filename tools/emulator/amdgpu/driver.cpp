#include "amdgpu/driver.h"

#include <amdgpu_drm.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "amdgpu/buffers.h"
#include "amdgpu/command_processor.h"
#include "amdgpu/heaps.h"
#include "amdgpu/requests.h"
#include "amdgpu/settings.h"
#include "amdgpu/sync_objects.h"
#include "core/faults.h"

namespace emulator {
namespace {

template <class T>
std::span<const T> items_of(const drm_amdgpu_cs_chunk& chunk) {
  return array_at<const T>(chunk.chunk_data, 4 * size_t{chunk.length_dw} / sizeof(T));
}

void execute(const std::vector<drm_amdgpu_cs_chunk>& chunks) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  static auto* const processor = new CommandProcessor;
  for (const drm_amdgpu_cs_chunk& chunk : chunks) {
    if (chunk.chunk_id != AMDGPU_CHUNK_ID_IB) continue;
    const drm_amdgpu_cs_chunk_ib& commands = items_of<drm_amdgpu_cs_chunk_ib>(chunk)[0];
    if (commands.ip_type > AMDGPU_HW_IP_COMPUTE) stop("only the graphics and compute queues are emulated");
    processor->execute(commands.va_start, commands.ib_bytes / 4);
  }
  processor->end_submission();
}

// What a submission waits for was submitted before it, and so is done.
int submit(drm_amdgpu_cs& request) {
  if (!Heaps::instance().make_resident()) return ENOMEM;
  std::vector<drm_amdgpu_cs_chunk> chunks;
  for (const auto* chunk : array_at<const drm_amdgpu_cs_chunk*>(request.in.chunks, request.in.num_chunks))
    chunks.push_back(*chunk);
  execute(chunks);
  for (const drm_amdgpu_cs_chunk& chunk : chunks) {
    if (chunk.chunk_id == AMDGPU_CHUNK_ID_SYNCOBJ_OUT) {
      for (const auto& fence : items_of<drm_amdgpu_cs_chunk_sem>(chunk))
        SyncObjects::instance().signal(fence.handle, 0);
    } else if (chunk.chunk_id == AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_SIGNAL) {
      for (const auto& step : items_of<drm_amdgpu_cs_chunk_syncobj>(chunk))
        SyncObjects::instance().signal(step.handle, step.point);
    }
  }
  Heaps::instance().note_work();
  request.out.handle = 0;
  return 0;
}

int map_for_gpu(const drm_amdgpu_gem_va& request, size_t request_bytes) {
  const int error = Buffers::instance().map_for_gpu(request);
  // Newer drivers have a longer request, with a timeline to signal.
  if (request_bytes >= sizeof request && request.vm_timeline_syncobj_out != 0)
    SyncObjects::instance().signal(request.vm_timeline_syncobj_out, request.vm_timeline_point);
  return error;
}

// Mesa's stand-in knows Strix Point, which has the same instructions, but fewer registers and compute units.
void make_strix_halo(drm_amdgpu_info_device& device) {
  constexpr unsigned kEngines = 2;
  constexpr unsigned kArraysInEngine = 2;
  constexpr unsigned kUnitsInArray = 10;
  device.device_id = 0x1586;
  device.external_rev = 0xC1;
  device.num_shader_visible_vgprs = 1536;
  device.num_shader_engines = kEngines;
  device.num_shader_arrays_per_engine = kArraysInEngine;
  device.num_cu_per_sh = kUnitsInArray;
  device.cu_active_number = kEngines * kArraysInEngine * kUnitsInArray;
  for (unsigned engine = 0; engine < kEngines; ++engine)
    std::fill_n(device.cu_bitmap[engine], kArraysInEngine, (1U << kUnitsInArray) - 1);
}

drm_amdgpu_memory_info memory_info() {
  Heaps& heaps = Heaps::instance();
  const HeapBytes used = heaps.used();
  const auto heap = [](uint64_t size, uint64_t usage) { return drm_amdgpu_heap_info{size, size, usage, size / 4 * 3}; };
  const bool all_visible = heaps.visible_vram() == heaps.sizes().vram;
  return {heap(heaps.sizes().vram, used.vram), heap(heaps.visible_vram(), all_visible ? used.vram : 0),
          heap(heaps.sizes().gtt, used.gtt)};
}

// Mesa's stand-in writes its whole answer, which may be longer than an older driver, or we, have room for.
drm_amdgpu_info_device device_info(drm_amdgpu_info& request, const std::function<int()>& pass_on) {
  std::array<drm_amdgpu_info_device, 4> room{};
  const uint64_t own_pointer = std::exchange(request.return_pointer, reinterpret_cast<uint64_t>(room.data()));
  pass_on();
  request.return_pointer = own_pointer;
  if (setting("CHIP") == "gfx1151") make_strix_halo(room[0]);
  return room[0];
}

int tell(drm_amdgpu_info& request, const std::function<int()>& pass_on) {
  void* answer = std::bit_cast<void*>(request.return_pointer);
  const auto give = [&](const auto& value) {
    std::memcpy(answer, &value, std::min<size_t>(sizeof value, request.return_size));
    return 0;
  };
  switch (request.query) {
    case AMDGPU_INFO_MEMORY:
      return give(memory_info());
    case AMDGPU_INFO_VRAM_GTT: {
      const drm_amdgpu_memory_info all = memory_info();
      return give(drm_amdgpu_info_vram_gtt{all.vram.total_heap_size, all.cpu_accessible_vram.total_heap_size,
                                           all.gtt.total_heap_size});
    }
    case AMDGPU_INFO_VRAM_USAGE:
      return give(memory_info().vram.heap_usage);
    case AMDGPU_INFO_VIS_VRAM_USAGE:
      return give(memory_info().cpu_accessible_vram.heap_usage);
    case AMDGPU_INFO_GTT_USAGE:
      return give(memory_info().gtt.heap_usage);
    case AMDGPU_INFO_TIMESTAMP:
      return give(gpu_clock());
    case AMDGPU_INFO_DEV_INFO:
      return give(device_info(request, pass_on));
    default:
      return pass_on();
  }
}

}  // namespace

int answer_request(int descriptor, unsigned long request, void* argument, const std::function<int()>& pass_on) {
  Heaps::instance().note_call();
  switch (_IOC_NR(request)) {
    case _IOC_NR(DRM_IOCTL_AMDGPU_INFO):
      return tell(as<drm_amdgpu_info>(argument), pass_on);
    case _IOC_NR(DRM_IOCTL_AMDGPU_CS):
      return submit(as<drm_amdgpu_cs>(argument));
    case _IOC_NR(DRM_IOCTL_AMDGPU_GEM_CREATE):
      return Buffers::instance().create(as<drm_amdgpu_gem_create>(argument), descriptor);
    case _IOC_NR(DRM_IOCTL_AMDGPU_GEM_USERPTR):
      return Buffers::instance().adopt(as<drm_amdgpu_gem_userptr>(argument), descriptor);
    case _IOC_NR(DRM_IOCTL_GEM_CLOSE):
      return Buffers::instance().close(as<drm_gem_close>(argument));
    case _IOC_NR(DRM_IOCTL_AMDGPU_GEM_MMAP):
      return Buffers::tell_offset(as<drm_amdgpu_gem_mmap>(argument));
    case _IOC_NR(DRM_IOCTL_AMDGPU_GEM_VA):
      return map_for_gpu(as<drm_amdgpu_gem_va>(argument), _IOC_SIZE(request));
    default:
      const std::optional<int> error = SyncObjects::instance().answer(_IOC_NR(request), argument);
      return error ? *error : pass_on();
  }
}

}  // namespace emulator
