#include "backend/hip/runtime/buffer.h"

#include "backend/hip/runtime/api.h"
#include "base/text_format.h"

namespace ridge::hip {

Buffer::Buffer(const Adapter& adapter, uint64_t bytes, gpu::Placement placement)
    : bytes_(bytes),
      on_host_(placement != gpu::Placement::Device),
      total_(on_host_ ? adapter.allocated->on_host : adapter.allocated->on_device) {
  adapter.make_current();
  check(on_host_ ? api().hipHostMalloc(&address_, bytes, kHostMallocMapped | kHostMallocCoherent)
                 : api().hipMalloc(&address_, bytes),
        format_text("allocate {} on {}", format_bytes(bytes), adapter.info.name));
  total_ += bytes;
}

Buffer::~Buffer() {
  (on_host_ ? api().hipHostFree : api().hipFree)(address_);
  total_ -= bytes_;
}

}  // namespace ridge::hip
