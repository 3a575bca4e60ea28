#include "backend/gpu/offload/host_copies.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/stream_copy.h"

namespace ridge::gpu {
namespace {

// So that the threads end nearly together.
constexpr unsigned kPartsForAThread = 8;
constexpr uint64_t kSmallestPart = uint64_t{64} << 10;

}  // namespace

HostCopies::HostCopies(Device& device, ThreadPool& threads, const ExpertLayer& layer,
                       std::span<const uint32_t> priority, const HostBudget& budget)
    : threads_(threads), layer_(layer), expert_bytes_(layer.layout.routed_bytes()) {
  const uint32_t routed = layer.op->routed();
  const auto count = static_cast<uint32_t>(budget.uncached * (routed - layer.slots) + budget.cached * layer.slots);
  pinned_slots_ = std::min<uint64_t>(std::floor(budget.pinned * count), device.features().buffer_bytes / expert_bytes_);
  try {
    if (pinned_slots_ > 0) pinned_ = device.allocate(pinned_bytes(), Placement::Host);
  } catch (const Error&) {
    pinned_slots_ = 0;  // drivers differ in how much they will pin, and do not say
  }
  unpinned_ = PageBuffer((count - pinned_slots_) * expert_bytes_);

  // In rising order, so that copies of neighbours join and the file is read forwards.
  std::vector<uint32_t> held(priority.begin(), priority.begin() + count);
  std::sort(held.begin(), held.begin() + pinned_slots_);
  std::sort(held.begin() + pinned_slots_, held.end());
  threads.for_each(count, [&](size_t slot, unsigned /*thread*/) { layer.layout.pack(held[slot], address(slot)); });
  shelf_ = Shelf(routed, std::move(held));
}

std::optional<BufferCopy> HostCopies::copy(uint32_t expert, const Buffer& target, uint64_t offset) const {
  const std::optional<uint32_t> slot = shelf_.slot(expert);
  if (!slot || *slot >= pinned_slots_) return {};
  return BufferCopy{pinned_.get(), &target, {*slot * expert_bytes_, offset, expert_bytes_}};
}

void HostCopies::stage(std::span<const uint32_t> experts, std::byte* target) const {
  const uint32_t parts = std::min<uint64_t>(ceil_div(kPartsForAThread * threads_.size(), experts.size()),
                                            ceil_div(expert_bytes_, kSmallestPart));
  threads_.for_each(experts.size() * parts, [&](size_t task, unsigned /*thread*/) {
    const uint32_t expert = experts[task / parts];
    std::byte* place = target + task / parts * expert_bytes_;
    if (const std::optional<uint32_t> slot = shelf_.slot(expert)) {
      copy_part(address(*slot), place, task % parts, parts);
    } else {
      layer_.layout.pack(expert, place, task % parts, parts);
    }
  });
}

const std::byte* HostCopies::fetch(uint32_t expert, const Demand& demand, const LayerState& state) {
  if (const std::optional<uint32_t> slot = shelf_.slot(expert)) return address(*slot);
  // The busier a cached expert is, the longer it will stay there. The GPU may be reading any pinned slot.
  const auto worth = [&](uint32_t held) {
    return demand.tokens[held] > 0 ? INFINITY : state.cache.holds(held) ? -1 - state.scores[held] : state.scores[held];
  };
  const std::span candidates = std::span(shelf_.held()).subspan(pinned_slots_);
  const auto least = std::ranges::min_element(candidates, {}, worth);
  if (least == candidates.end() || worth(*least) >= state.scores[expert]) return nullptr;
  const uint32_t slot = pinned_slots_ + (least - candidates.begin());
  stage({&expert, 1}, address(slot));
  shelf_.put(expert, slot);
  return address(slot);
}

void HostCopies::replace(uint32_t leaving, uint32_t expert, const std::byte* source) {
  const uint32_t slot = shelf_.slot(leaving).value();
  threads_.for_each(threads_.size(),
                    [&](size_t part, unsigned /*thread*/) { copy_part(source, address(slot), part, threads_.size()); });
  shelf_.put(expert, slot);
}

std::byte* HostCopies::address(uint32_t slot) const {
  if (slot < pinned_slots_) return &pinned_->mapped<std::byte>()[slot * expert_bytes_];
  return unpinned_.data() + (slot - pinned_slots_) * expert_bytes_;
}

void HostCopies::copy_part(const std::byte* source, std::byte* target, uint32_t part, uint32_t parts) const {
  const auto start_of = [&](uint32_t each) { return round_up(expert_bytes_ * each / parts, 64); };
  stream_copy(source + start_of(part), start_of(part + 1) - start_of(part), target + start_of(part));
}

}  // namespace ridge::gpu
