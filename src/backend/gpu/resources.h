#pragma once

// The buffers that a program will need, as a list of requests.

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
  Mapped,    // the host writes it, in the device's memory if it can reach that
  Mirrored,  // the same, but read too often to stay on the host; Queue::send must follow each write
  Host,
};

// Saved state names this. Raise it when the bytes of a page or a slot change.
inline constexpr uint32_t kStateLayout = 1;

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

// Who asked for a buffer. It is the same in every lowering of a plan, while the buffer's id is not.
struct Owner {
  enum class Kind { Plan, Op, Scratch };

  Kind kind = Kind::Plan;
  uint32_t index = 0;  // of the op or the scratch buffer

  auto operator<=>(const Owner&) const = default;
};

// Listing buffers allocates nothing, so the same code both sizes and loads a model.
class Resources {
 public:
  // Later requests are this op's.
  void enter_op(uint32_t op) { asking_ = {Owner::Kind::Op, op}; }

  BufferId add(BufferRequest request);
  void replace(BufferId id, BufferRequest request);
  BufferId add_constants(std::vector<float> values);

  // Ops run one after another, so all share scratch buffer `index`, which grows to the largest request.
  BufferId scratch(uint32_t index, uint64_t bytes);

  std::span<const BufferRequest> requests() const { return requests_; }
  Owner owner(BufferId id) const { return owners_[id]; }
  MemoryNeed need() const;

 private:
  std::vector<BufferRequest> requests_;
  std::vector<Owner> owners_;
  Owner asking_;
  std::vector<BufferId> scratch_;
};

}  // namespace ridge::gpu
