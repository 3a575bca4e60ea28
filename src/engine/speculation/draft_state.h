#pragma once

// The share that an MTP head and a block drafter have in saved state.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/digest.h"
#include "graph/backend.h"

namespace ridge {

// A page or a slot ends with the head's bytes and then the block drafter's.
struct DraftStateSize {
  uint64_t head = 0;
  uint64_t block = 0;
};

DraftStateSize draft_state_size(Backend& backend, const Plan& plan, StatePart part);

// Lets state be saved with one set of drafters and read with another. The model's bytes are always used. A head
// or a drafter that wrote none of them gets zeros, which costs only drafts.
struct DraftStateFormat {
  uint64_t page_bytes = 0;  // the block drafter's
  uint64_t slot_bytes = 0;
  Digest drafter;  // of its weights

  bool operator==(const DraftStateFormat&) const = default;

  // A trailer says which drafter wrote the state. There is none if it has no share in this part.
  uint64_t trailer_bytes(StatePart part) const;
  std::vector<std::byte> with_trailer(StatePart part, std::span<const std::byte> state) const;
  // Turns saved state, with any trailer, into `size` bytes for the present drafters.
  void adapt(StatePart part, std::vector<std::byte>& saved, size_t size) const;

  uint64_t bytes(StatePart part) const { return part == StatePart::Page ? page_bytes : slot_bytes; }
};

}  // namespace ridge
