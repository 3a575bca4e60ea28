#include "backend/gpu/runtime/heaps.h"

#include <algorithm>
#include <utility>

#include "base/amdgpu.h"
#include "base/resources.h"

namespace ridge::gpu {
namespace {

// A card without resizable BAR has a second local heap: the 256 MiB that the host can map.
uint32_t main_heap(const Heaps& memory) {
  const auto rank = [](const Heaps::Heap& heap) { return heap.local ? heap.size : 0; };
  return std::ranges::max_element(memory.heaps, {}, rank) - memory.heaps.begin();
}

uint32_t types_in(const Heaps& memory, uint32_t heap, bool mappable) {
  uint32_t bits = 0;
  for (uint32_t i = 0; i < memory.types.size(); ++i) {
    if (memory.types[i].heap == heap && memory.types[i].mappable == mappable) bits |= 1U << i;
  }
  return bits;
}

uint64_t room_in(const Heaps::Heap& heap) { return heap.budget - std::min(heap.budget, heap.used); }

uint64_t excess(uint64_t bytes, uint64_t over) { return bytes - std::min(bytes, over); }

uint64_t used_in(const Heaps& memory, bool local) {
  uint64_t sum = 0;
  for (const Heaps::Heap& heap : memory.heaps) sum += heap.local == local ? heap.used : 0;
  return sum;
}

// Windows counts the driver's own buffers too, but may not yet count new ones.
uint64_t room_in_wddm(const Heaps& memory, bool local) {
  if (!memory.wddm) return UINT64_MAX;
  const WddmGpu::Share& share = local ? memory.wddm->local : memory.wddm->non_local;
  return excess(share.budget, std::max(share.used, used_in(memory, local)));
}

// What is over the budget will be evicted. What is both missing from VRAM and extra in RAM has been put there already.
uint64_t displaced_by_wddm(const Heaps& memory) {
  if (!memory.wddm) return 0;
  const WddmGpu& gpu = *memory.wddm;
  const uint64_t missing = excess(used_in(memory, true), gpu.local.used);
  const uint64_t extra = excess(gpu.non_local.used, used_in(memory, false));
  return std::max(excess(gpu.local.used, gpu.local.budget), std::min(missing, extra));
}

bool is_card(const Heaps& memory) { return memory.kind == DeviceKind::DiscreteGpu && !memory.heaps.empty(); }

// An integrated GPU reaches all its heaps equally fast. They are a carve-out and some of the system's memory, cut up as
// the driver likes, and the second part is only a permission, which may be for more than there is.
struct SharedRoom {
  uint64_t carve_out = 0;
  uint64_t permitted = 0;
  std::string raising_limit;

  SharedRoom(const Heaps& memory, const std::filesystem::path& root) {
    uint64_t sum = 0;
    for (const Heaps::Heap& heap : memory.heaps) sum += room_in(heap);
    if (const std::optional<WddmGpu>& gpu = memory.wddm) {
      const uint64_t used = std::max(gpu->local.used + gpu->non_local.used, memory.used());
      sum = std::min(sum, excess(gpu->local.budget + gpu->non_local.budget, used));
      carve_out = std::min(sum, excess(gpu->dedicated_bytes, used));
      permitted = sum - carve_out;
      raising_limit = kRaisingDedicatedMemory;
      return;
    }
    const Amdgpu driver(memory.pci_address, root);
    carve_out = memory.reaches_carve_out ? std::min(sum, driver.unused_vram()) : 0;
    permitted = sum - carve_out - std::min(sum - carve_out, driver.gtt_bytes() - driver.usable_gtt());
    raising_limit = driver.raising_gtt();
  }

  uint64_t with_ram(uint64_t bytes) const { return carve_out + std::min(permitted, bytes); }
};

}  // namespace

uint64_t Heaps::unused(const std::filesystem::path& root) const {
  if (is_card(*this)) return std::min(room_in(heaps[main_heap(*this)]), room_in_wddm(*this, true));
  return SharedRoom(*this, root).with_ram(lockable_memory(root));
}

uint64_t Heaps::used() const {
  uint64_t sum = 0;
  for (const Heap& heap : heaps) sum += heap.local || !is_card(*this) ? heap.used : 0;
  return sum;
}

uint32_t Heaps::resident_types() const {
  if (!is_card(*this)) return UINT32_MAX;
  // No other heap is allowed, so the allocator never chooses a place behind PCIe. The driver still may.
  const uint32_t plain = types_in(*this, main_heap(*this), false);
  return plain != 0 ? plain : types_in(*this, main_heap(*this), true);
}

std::string Heaps::name() const {
  if (!is_card(*this)) return "shared memory";
  return has_small_bar() ? "VRAM (no resizable BAR)" : "VRAM";
}

bool Heaps::has_small_bar() const { return is_card(*this) && types_in(*this, main_heap(*this), true) == 0; }

uint32_t Heaps::types_with_room(uint64_t bytes) const {
  uint32_t bits = 0;
  for (uint32_t i = 0; i < types.size(); ++i) {
    if (room_in(heaps[types[i].heap]) >= bytes) bits |= 1U << i;
  }
  return bits != 0 ? bits : UINT32_MAX;
}

void Heaps::describe(DeviceInfo& device, const std::filesystem::path& root) const {
  device.free_memory = unused(root);
  device.memory = name();
  if (kind != DeviceKind::IntegratedGpu) return;
  const SharedRoom room(*this, root);
  const uint64_t spare = spare_memory(root);
  device.shared_ram = {.reserved = device.free_memory - std::min(device.free_memory, room.with_ram(spare)),
                       .beyond_limit = spare - std::min(spare, room.permitted),
                       .raising_limit = room.raising_limit};
}

uint64_t Heaps::room_for_host_buffers(const std::filesystem::path& root) const {
  if (kind == DeviceKind::IntegratedGpu) return SharedRoom(*this, root).with_ram(spare_memory(root));
  const Heap heap = std::ranges::max(heaps, {}, [](const Heap& each) { return std::pair(!each.local, each.size); });
  // Other programs' buffers must fit there too, when they leave the card.
  return std::min({heap.size / 2, room_in(heap), room_in_wddm(*this, false)});
}

VramState Heaps::vram_state(const std::filesystem::path& root) const {
  if (!is_card(*this)) return {};
  // Some drivers lower the budget. RADV's counts all that it has allocated as present, wherever that lies.
  const Heap& heap = heaps[main_heap(*this)];
  const Amdgpu driver(pci_address, root);
  return {.displaced = std::max({excess(heap.used, heap.budget), driver.displaced_bytes(), displaced_by_wddm(*this)}),
          .vacant = driver.exists() ? driver.unused_vram() : unused(root)};
}

}  // namespace ridge::gpu
