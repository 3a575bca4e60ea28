#include "backend/hip/runtime/buffer.h"

#include "backend/hip/runtime/api.h"
#include "base/text_format.h"

namespace ridge::hip {

Allocation::Allocation(const Adapter& adapter, uint64_t bytes, bool on_host)
    : bytes_(bytes), on_host_(on_host), total_(on_host_ ? adapter.allocated->on_host : adapter.allocated->on_device) {
  adapter.make_current();
  check(on_host_ ? api().hipHostMalloc(&address_, bytes, kHostMallocMapped | kHostMallocCoherent)
                 : api().hipMalloc(&address_, bytes),
        format_text("allocate {} on {}", format_bytes(bytes), adapter.info.name));
  total_ += bytes;
}

Allocation::~Allocation() {
  (on_host_ ? api().hipHostFree : api().hipFree)(address_);
  total_ -= bytes_;
}

Buffer::Buffer(const Adapter& adapter, uint64_t bytes, gpu::Placement placement) : bytes_(bytes) {
  using enum gpu::Placement;
  if (placement == Device || placement == Mirrored) on_device_.emplace(adapter, bytes, false);
  if (placement != Device) on_host_.emplace(adapter, bytes, true);
}

std::byte* Buffer::address_of(const gpu::Buffer& buffer) {
  const auto& own = static_cast<const Buffer&>(buffer);
  return static_cast<std::byte*>(own.on_device_ ? own.on_device_->address() : own.host_address());
}

}  // namespace ridge::hip
