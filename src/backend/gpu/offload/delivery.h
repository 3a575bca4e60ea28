#pragma once

// One layer's uploads, sent a piece at a time, so that PCIe is busy while the threads stage.

#include <cstdint>
#include <span>
#include <vector>

#include "backend/gpu/offload/host_copies.h"
#include "backend/gpu/offload/staging_ring.h"

namespace ridge::gpu {

// Where a layer's experts come from, and where they go.
struct Supply {
  const HostCopies& copies;
  StagingRing& staging;
  const ExpertLayout& layout;
  const Buffer& cache;
  const Buffer& stream;
};

class Delivery {
 public:
  // The copies start once `after` is reached.
  Delivery(const Supply& supply, Copier& copier, Ticket after) : supply_(supply), copier_(copier), after_(after) {}

  // An upload without a slot takes the place in the stream that it has in this list.
  std::span<const Upload> uploads() const { return uploads_; }

  void add_in_order(std::span<const Upload> uploads);

  // Mixes the pinned evenly among the others, so that the threads and PCIe work side by side.
  void add(std::vector<Upload> uploads);

  void drop_unsent() { uploads_.resize(sent_); }
  bool is_sent() const { return sent_ == uploads_.size(); }

  // When `send` need no longer wait for a staging buffer.
  Ticket can_send() const;

  // Sends as many as one staging buffer allows, but at most `most`.
  void send(size_t most = SIZE_MAX) { send_piece(most, {}); }

  // Sends the rest, which is not nothing, and `then` with its last piece. Returns the tickets of the awaited parts.
  std::vector<Ticket> finish(std::span<const Queue::Part> then = {});

  // Of the last piece so far, and of the one before it.
  Ticket arrival() const { return arrival_; }
  Ticket earlier_arrival() const { return earlier_arrival_; }

  // What the threads have spent on staging and submitting.
  double host_seconds() const { return host_seconds_; }

 private:
  std::vector<Ticket> send_piece(size_t most, std::span<const Queue::Part> then_if_last);
  BufferCopy copy_of(size_t index) const;

  Supply supply_;
  Copier& copier_;
  Ticket after_;
  std::vector<Upload> uploads_;
  size_t sent_ = 0;
  Ticket arrival_;
  Ticket earlier_arrival_;
  double host_seconds_ = 0;
};

}  // namespace ridge::gpu
