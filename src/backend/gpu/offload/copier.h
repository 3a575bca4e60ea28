#pragma once

// Submits copies of experts to a queue without waiting for them.

#include <deque>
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

  // The copies start after all earlier work of the queue, and once `after` is reached. `then` follows them in the same
  // submission. Returns the tickets of its awaited parts, or else one for the copies.
  std::vector<Ticket> copy(std::span<const BufferCopy> copies, Ticket after, std::span<const Queue::Part> then = {});

  // Waits for all work of the queue.
  void drain() const noexcept { queue_.drain(); }

 private:
  struct Submitted {
    std::unique_ptr<Recording> recording;
    Ticket done;
  };

  Queue& queue_;
  std::deque<Submitted> submitted_;  // the oldest first
};

// As Ticket::wait, but polls before it sleeps: decode waits once a layer, for less time than waking up can take.
void spin_until(Ticket ticket);

// Returns when either is reached. If that takes long, it sleeps until the first is.
void spin_until_either(Ticket first, Ticket second);

}  // namespace ridge::gpu
