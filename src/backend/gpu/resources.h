#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "backend/gpu/dispatch.h"
#include "graph/backend.h"

namespace ridge::gpu {

enum class Placement {
  Device,
  Mapped,  // the host writes it, in the device's memory if it can reach that
  Host,
};

enum class Content {
  Weights,
  Pages,
  Slots,
  Scratch,
  WorkingSet,  // copies of parts of pages that lie in the host's memory
  Tags,        // which parts those are; all bits set for none
};

// Part of a buffer's first content: `count` pieces that can be written in any order, by several threads.
struct Fill {
  uint64_t offset = 0;
  uint32_t count = 1;
  uint64_t piece_bytes = 0;
  std::function<void(uint32_t piece, std::byte* target)> write;
};

struct BufferRequest {
  Content content = Content::Scratch;
  uint64_t bytes = 0;
  std::vector<Fill> fills;
  Placement placement = Placement::Device;
};

// The buffers that a program will need. Listing them allocates nothing, so the same code both sizes and loads a model.
class Resources {
 public:
  BufferId add(BufferRequest request);
  void replace(BufferId id, BufferRequest request);
  BufferId add_constants(std::vector<float> values);

  // Ops run one after another, so all share scratch buffer `index`, which grows to the largest request.
  BufferId scratch(uint32_t index, uint64_t bytes);

  std::span<const BufferRequest> requests() const { return requests_; }
  MemoryNeed need() const;

 private:
  std::vector<BufferRequest> requests_;
  std::vector<BufferId> scratch_;
};

}  // namespace ridge::gpu
