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

bool is_card(const Heaps& memory) { return memory.kind == DeviceKind::DiscreteGpu && !memory.heaps.empty(); }

// An integrated GPU reaches all its heaps equally fast. They are a carve-out and some of the system's memory, cut up as
// the driver likes, and the second part is only a permission, which may be for more than there is.
struct SharedRoom {
  uint64_t carve_out = 0;
  uint64_t permitted = 0;

  SharedRoom(const Heaps& memory, const std::filesystem::path& root) {
    const Amdgpu driver(memory.pci_address, root);
    uint64_t sum = 0;
    for (const Heaps::Heap& heap : memory.heaps) sum += room_in(heap);
    carve_out = std::min(sum, driver.unused_vram());
    permitted = sum - carve_out - std::min(sum - carve_out, driver.gtt_bytes() - driver.usable_gtt());
  }

  uint64_t with_ram(uint64_t bytes) const { return carve_out + std::min(permitted, bytes); }
};

}  // namespace

uint64_t Heaps::unused(const std::filesystem::path& root) const {
  if (is_card(*this)) return room_in(heaps[main_heap(*this)]);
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
  return types_in(*this, main_heap(*this), true) != 0 ? "VRAM" : "VRAM (no resizable BAR)";
}

void Heaps::describe(DeviceInfo& device, const std::filesystem::path& root) const {
  device.free_memory = unused(root);
  device.memory = name();
  if (kind != DeviceKind::IntegratedGpu) return;
  const SharedRoom room(*this, root);
  const uint64_t spare = spare_memory(root);
  device.shared_ram = {.reserved = device.free_memory - std::min(device.free_memory, room.with_ram(spare)),
                       .beyond_limit = spare - std::min(spare, room.permitted),
                       .raising_limit = Amdgpu(pci_address, root).raising_gtt()};
}

uint64_t Heaps::room_for_host_buffers(const std::filesystem::path& root) const {
  if (kind == DeviceKind::IntegratedGpu) return SharedRoom(*this, root).with_ram(spare_memory(root));
  const Heap heap = std::ranges::max(heaps, {}, [](const Heap& each) { return std::pair(!each.local, each.size); });
  // Other programs' buffers must fit there too, when they leave the card.
  return std::min(heap.size / 2, room_in(heap));
}

VramState Heaps::vram_state(const std::filesystem::path& root) const {
  if (!is_card(*this)) return {};
  // Some drivers lower the budget. RADV's counts all that it has allocated as present, wherever that lies.
  const Heap& heap = heaps[main_heap(*this)];
  const Amdgpu driver(pci_address, root);
  return {.displaced = std::max(heap.used - std::min(heap.used, heap.budget), driver.displaced_bytes()),
          .vacant = driver.exists() ? driver.unused_vram() : room_in(heap)};
}

}  // namespace ridge::gpu
