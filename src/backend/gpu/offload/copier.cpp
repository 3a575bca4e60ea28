#include "backend/gpu/offload/copier.h"

#include <chrono>
#include <thread>
#include <utility>

namespace ridge::gpu {
namespace {

constexpr std::chrono::microseconds kSpinning{500};
constexpr std::chrono::milliseconds kSpinningForEither{20};  // longer than a slow link takes for a piece

bool continues(const BufferCopy& copy, const BufferCopy& next) {
  return next.from == copy.from && next.to == copy.to && next.region.from == copy.region.from + copy.region.bytes &&
         next.region.to == copy.region.to + copy.region.bytes;
}

}  // namespace

std::vector<Ticket> Copier::copy(std::span<const BufferCopy> copies, Ticket after, std::span<const Queue::Part> then) {
  if (!submitted_.empty() && submitted_.front().done.is_reached()) {
    submitted_.push_back(std::move(submitted_.front()));
    submitted_.pop_front();
    submitted_.back().recording->restart();
  } else {
    submitted_.push_back({queue_.record()});
  }
  Recording& recording = *submitted_.back().recording;
  recording.publish(Consumer::Copies);
  for (size_t first = 0, end = 0; first < copies.size(); first = end) {
    BufferCopy joined = copies[first];
    for (end = first + 1; end < copies.size() && continues(joined, copies[end]); ++end)
      joined.region.bytes += copies[end].region.bytes;
    recording.copy(*joined.from, *joined.to, {&joined.region, 1});
  }
  recording.finish();
  std::vector<Queue::Part> parts{{&recording}};
  parts.insert(parts.end(), then.begin(), then.end());
  std::vector<Ticket> tickets = queue_.submit_together(parts, after);
  submitted_.back().done = tickets.front();
  return tickets;
}

void spin_until(Ticket ticket) {
  const auto patience = std::chrono::steady_clock::now() + kSpinning;
  do {
    if (ticket.is_reached()) return;
  } while (std::chrono::steady_clock::now() < patience);
  ticket.wait();
}

void spin_until_either(Ticket first, Ticket second) {
  const auto patience = std::chrono::steady_clock::now() + kSpinningForEither;
  do {
    if (first.is_reached() || second.is_reached()) return;
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < patience);
  first.wait();
}

}  // namespace ridge::gpu
