#include "backend/gpu/offload/host_budget.h"

#include <algorithm>

namespace ridge::gpu {
namespace {

// A piece takes about a millisecond to stage or to copy, beside which its submission hardly counts.
constexpr uint64_t kPieceBytes = uint64_t{32} << 20;
constexpr uint64_t kFewestPieces = 2;
constexpr uint64_t kMostPieces = 8;

double share(uint64_t part, uint64_t whole) { return whole == 0 ? 0 : std::min(1.0 * part / whole, 1.0); }

}  // namespace

OffloadedBytes OffloadedBytes::of(const ExpertStore& store) {
  OffloadedBytes bytes;
  for (const ExpertLayer& layer : store.layers()) {
    if (layer.whole()) continue;
    const uint64_t each = layer.layout.routed_bytes();
    bytes.uncached += (layer.op->routed() - layer.slots) * each;
    bytes.cached += layer.slots * each;
    bytes.largest = std::max(bytes.largest, each);
  }
  return bytes;
}

StagingSize StagingSize::of(const OffloadedBytes& experts, uint64_t pinnable) {
  if (experts.largest == 0) return {};
  const uint64_t room = std::min(pinnable, experts.uncached + experts.cached) / 2;
  const uint64_t piece = std::max(experts.largest, std::min(kPieceBytes, room / kMostPieces));
  return {piece, static_cast<uint32_t>(std::clamp(room / piece, kFewestPieces, kMostPieces))};
}

HostBudget HostBudget::of(const OffloadedBytes& experts, uint64_t host_bytes, uint64_t pinned_bytes) {
  const uint64_t held = std::min(host_bytes, experts.uncached + experts.cached);
  return {.uncached = share(held, experts.uncached),
          .cached = share(held - std::min(held, experts.uncached), experts.cached),
          .pinned = share(pinned_bytes, held)};
}

}  // namespace ridge::gpu
