#include "backend/vulkan/runtime/heaps.h"

#include <algorithm>

#include "base/resources.h"
#include "base/text_format.h"

namespace ridge::vulkan {
namespace {

constexpr std::chrono::seconds kLookInterval{10};
constexpr uint64_t kHarmlessBytes = uint64_t{32} << 20;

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

}  // namespace

uint64_t Heaps::unused(const std::filesystem::path& root) const {
  if (is_card(*this)) return room_in(heaps[main_heap(*this)]);
  // An integrated GPU reaches all its heaps equally fast. They are a carve-out and some of the system's memory, cut up
  // as the driver likes, and the second part is only a permission, which may be for more than there is.
  uint64_t sum = 0;
  for (const Heap& heap : heaps) sum += room_in(heap);
  const uint64_t carve_out = std::min(sum, unused_carve_out(pci_address, root));
  return carve_out + std::min(sum - carve_out, available_memory(root));
}

uint64_t Heaps::used() const {
  uint64_t sum = 0;
  for (const Heap& heap : heaps) sum += heap.local || !is_card(*this) ? heap.used : 0;
  return sum;
}

uint32_t Heaps::resident_types() const {
  if (!is_card(*this)) return UINT32_MAX;
  // No other heap is allowed, so a full card gives an error instead of a model behind PCIe.
  const uint32_t plain = types_in(*this, main_heap(*this), false);
  return plain != 0 ? plain : types_in(*this, main_heap(*this), true);
}

std::string Heaps::name() const {
  if (!is_card(*this)) return "shared memory";
  return types_in(*this, main_heap(*this), true) != 0 ? "VRAM" : "VRAM (no resizable BAR)";
}

uint64_t Heaps::displaced(const std::filesystem::path& root) const {
  if (!is_card(*this)) return 0;
  const Heap& heap = heaps[main_heap(*this)];
  return std::max(heap.used - std::min(heap.used, heap.budget), evicted_gpu_memory(root));
}

bool EvictionWatch::is_due(std::chrono::steady_clock::time_point now) {
  if (now < next_look_) return false;
  next_look_ = now + kLookInterval;
  return true;
}

std::optional<std::string> EvictionWatch::news(uint64_t displaced_bytes) {
  const bool harmful = displaced_bytes > kHarmlessBytes;
  if (harmful == warned_) return {};
  warned_ = harmful;
  if (!harmful) return "the model is back in VRAM";
  return format_text(
      "the driver has moved {} of the model out of VRAM, which slows it; close other programs that use the GPU, or "
      "start again with a lower --vram",
      format_bytes(displaced_bytes));
}

}  // namespace ridge::vulkan
