#include "backend/gpu/offload/copier.h"

#include <chrono>

namespace ridge::gpu {
namespace {

constexpr std::chrono::microseconds kSpinning{500};

bool continues(const BufferCopy& copy, const BufferCopy& next) {
  return next.from == copy.from && next.to == copy.to && next.region.from == copy.region.from + copy.region.bytes &&
         next.region.to == copy.region.to + copy.region.bytes;
}

}  // namespace

Ticket Copier::copy(std::span<const BufferCopy> copies, Ticket after) {
  if (submitted_ == recordings_.size()) {
    recordings_.push_back(queue_.record());
  } else {
    recordings_[submitted_]->restart();
  }
  Recording& recording = *recordings_[submitted_++];
  recording.publish(Consumer::Copies);
  for (size_t first = 0, end = 0; first < copies.size(); first = end) {
    BufferCopy joined = copies[first];
    for (end = first + 1; end < copies.size() && continues(joined, copies[end]); ++end)
      joined.region.bytes += copies[end].region.bytes;
    recording.copy(*joined.from, *joined.to, {&joined.region, 1});
  }
  recording.finish();
  return queue_.submit(recording, after, false);
}

void Copier::drain() noexcept {
  queue_.drain();
  submitted_ = 0;
}

void spin_until(Ticket ticket) {
  const auto patience = std::chrono::steady_clock::now() + kSpinning;
  do {
    if (ticket.is_reached()) return;
  } while (std::chrono::steady_clock::now() < patience);
  ticket.wait();
}

}  // namespace ridge::gpu
