#include "backend/gpu/offload/delivery.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace ridge::gpu {

void Delivery::add_in_order(std::span<const Upload> uploads) {
  uploads_.insert(uploads_.end(), uploads.begin(), uploads.end());
}

void Delivery::add(std::vector<Upload> uploads) {
  std::ranges::sort(uploads, {}, &Upload::expert);
  const auto is_pinned = [&](const Upload& each) { return supply_.copies.is_pinned(each.expert); };
  const std::span<const Upload> unpinned = std::ranges::stable_partition(uploads, is_pinned);
  const std::span pinned = std::span(uploads).first(uploads.size() - unpinned.size());
  const size_t a_piece = supply_.staging.size().piece_bytes / supply_.layout.routed_bytes();
  size_t pinned_added = 0;
  for (size_t first = 0; first < unpinned.size(); first += a_piece) {
    const size_t end = std::min(first + a_piece, unpinned.size());
    add_in_order(unpinned.subspan(first, end - first));
    const size_t pinned_end = pinned.size() * end / unpinned.size();
    add_in_order(pinned.subspan(pinned_added, pinned_end - pinned_added));
    pinned_added = pinned_end;
  }
  add_in_order(pinned.subspan(pinned_added));
}

Ticket Delivery::can_send() const { return copy_of(sent_).from == nullptr ? supply_.staging.next_free() : Ticket(); }

std::vector<Ticket> Delivery::finish(std::span<const Queue::Part> then) {
  std::vector<Ticket> tickets;
  while (!is_sent()) tickets = send_piece(SIZE_MAX, then);
  return tickets;
}

std::vector<Ticket> Delivery::send_piece(size_t most, std::span<const Queue::Part> then_if_last) {
  const uint64_t bytes = supply_.layout.routed_bytes();
  std::vector<BufferCopy> copies;
  std::vector<uint32_t> staged;
  StagingRing::Piece* piece = nullptr;
  for (; !is_sent() && copies.size() < most; ++sent_) {
    BufferCopy copy = copy_of(sent_);
    if (copy.from == nullptr) {
      if (piece == nullptr && !copies.empty() && !supply_.staging.next_free().is_reached()) break;
      if (piece == nullptr) piece = &supply_.staging.take();
      if ((staged.size() + 1) * bytes > piece->buffer->bytes()) break;
      copy.from = piece->buffer.get();
      copy.region.from = staged.size() * bytes;
      staged.push_back(uploads_[sent_].expert);
    }
    copies.push_back(copy);
  }
  const auto start = std::chrono::steady_clock::now();
  if (piece != nullptr) supply_.copies.stage(staged, piece->buffer->mapped<std::byte>().data());
  std::vector<Ticket> tickets = copier_.copy(copies, after_, is_sent() ? then_if_last : std::span<const Queue::Part>());
  earlier_arrival_ = std::exchange(arrival_, tickets.front());
  if (piece == nullptr) return tickets;
  piece->read = arrival_;
  host_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return tickets;
}

// It has no source if the expert must be staged.
BufferCopy Delivery::copy_of(size_t index) const {
  const auto& [expert, slot] = uploads_[index];
  const uint64_t bytes = supply_.layout.routed_bytes();
  const Buffer& target = slot ? supply_.cache : supply_.stream;
  const uint64_t offset = slot ? supply_.layout.slot_offset(*slot) : index * bytes;
  return supply_.copies.copy(expert, target, offset).value_or(BufferCopy{nullptr, &target, {0, offset, bytes}});
}

}  // namespace ridge::gpu
