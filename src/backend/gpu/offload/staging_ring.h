#pragma once

// Pinned buffers that take turns to hold experts on their way to the GPU.

#include <memory>
#include <vector>

#include "backend/gpu/offload/copier.h"
#include "backend/gpu/offload/host_budget.h"

namespace ridge::gpu {

class StagingRing {
 public:
  struct Piece {
    std::unique_ptr<Buffer> buffer;
    Ticket read;  // whoever copies from the buffer sets this
  };

  StagingRing(Device& device, StagingSize size) : size_(size) {
    for (uint32_t i = 0; i < size.pieces; ++i) pieces_.push_back({device.allocate(size.piece_bytes, Placement::Host)});
  }

  const StagingSize& size() const { return size_; }

  // When `take` need no longer wait.
  Ticket next_free() const { return pieces_[next_].read; }

  Piece& take() {
    Piece& piece = pieces_[next_];
    next_ = (next_ + 1) % pieces_.size();
    spin_until(piece.read);
    return piece;
  }

 private:
  StagingSize size_;
  std::vector<Piece> pieces_;
  size_t next_ = 0;
};

}  // namespace ridge::gpu
