#pragma once

// Writes a batch into the mapped buffers that kernels read, and reads back the candidates that they pick.

#include <span>
#include <vector>

#include "backend/gpu/device.h"
#include "backend/gpu/kernels/kernel.h"

namespace ridge::gpu {

class BatchIo {
 public:
  BatchIo(Queue& queue, const Context& context, const Buffers& buffers)
      : queue_(queue), context_(context), buffers_(buffers) {}

  // Both throw, and write nothing, unless the program has room.
  void write(const Batch& batch);
  void write(std::span<const Output> outputs);

  // Of the last outputs, if the plan picks.
  std::vector<Candidates> read_candidates() const;

 private:
  struct Wanted {
    uint32_t candidates = 0;
    uint32_t drafts = 0;
  };

  void write_images(const Batch& batch);

  template <class Item>
  std::span<Item> mapped(BufferId buffer) const {
    return buffers_[buffer]->mapped<Item>();
  }

  Queue& queue_;
  const Context& context_;
  const Buffers& buffers_;
  std::vector<Wanted> wanted_;  // by each output
};

}  // namespace ridge::gpu
