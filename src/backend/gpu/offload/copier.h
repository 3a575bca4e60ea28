#pragma once

// Submits copies of experts to a queue without waiting for them.

#include <memory>
#include <span>
#include <vector>

#include "backend/gpu/device.h"

namespace ridge::gpu {

struct BufferCopy {
  const Buffer* from;
  const Buffer* to;
  CopyRegion region;
};

class Copier {
 public:
  explicit Copier(Queue& queue) : queue_(queue) {}
  ~Copier() { drain(); }
  Copier(const Copier&) = delete;
  Copier& operator=(const Copier&) = delete;

  // The copies start after all earlier work of the queue, and once `after` is reached.
  Ticket copy(std::span<const BufferCopy> copies, Ticket after);

  // Waits for all work of the queue, after which its recordings can be used again.
  void drain() noexcept;

 private:
  Queue& queue_;
  std::vector<std::unique_ptr<Recording>> recordings_;
  size_t submitted_ = 0;  // of those, since the last drain
};

// As Ticket::wait, but polls before it sleeps: decode waits once a layer, for less time than waking up can take.
void spin_until(Ticket ticket);

}  // namespace ridge::gpu
