#include "backend/gpu/hand_over.h"

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

namespace ridge::gpu {
namespace {

// More rows go in pieces, because the staging buffer pins the host's memory for as long as the program lives.
constexpr uint64_t kMostStagedRowBytes = uint64_t{16} << 20;

// Waking up delays the next device by enough to matter only after work that is shorter than this.
constexpr std::chrono::milliseconds kLongestPoll{5};

constexpr uint32_t kNanInF16AndF32 = 0xFFFFFFFF;

uint64_t bytes_of(std::span<const SliceRows> all) {
  uint64_t bytes = 0;
  for (const SliceRows& rows : all) bytes += rows.values.size_bytes();
  return bytes;
}

}  // namespace

void HandOver::read_rows(Slice slice, uint32_t first_row, std::span<float> values) {
  for (size_t done = 0, count = 0; done < values.size(); done += count) {
    count = stage_rows(slice, values.size() - done);
    const std::vector<CopyRegion> regions = rows_to_staging(slice, first_row + done / slice.width, count);
    transfer_.begin().copy(*buffers_[context_.buffer(slice)], *staging_, regions);
    transfer_.run();
    std::copy_n(staging_->mapped<float>().begin(), count, &values[done]);
  }
}

void HandOver::write_rows(Slice slice, uint32_t first_row, std::span<const float> values) {
  for (size_t done = 0, count = 0; done < values.size(); done += count) {
    count = stage_rows(slice, values.size() - done);
    std::copy_n(&values[done], count, staging_->mapped<float>().begin());
    std::vector<CopyRegion> regions = rows_to_staging(slice, first_row + done / slice.width, count);
    for (CopyRegion& region : regions) std::swap(region.from, region.to);
    transfer_.begin().copy(*staging_, *buffers_[context_.buffer(slice)], regions);
    transfer_.run();
  }
}

bool HandOver::can_queue(std::span<const SliceRows> all) {
  return !all.empty() && bytes_of(all) <= kMostStagedRowBytes;
}

void HandOver::queue_writing(std::span<const SliceRows> all) {
  reserve_staging(std::bit_ceil(bytes_of(all)));
  auto next = staging_->mapped<float>().begin();
  for (const SliceRows& rows : all) next = std::ranges::copy(rows.values, next).out;
  queue_copies(all, false);
}

void HandOver::queue_reading(std::span<const SliceRows> all) {
  reserve_staging(std::bit_ceil(bytes_of(all)));
  queue_copies(all, true);
  reading_since_ = Submission::Clock::now();
}

void HandOver::poll_reading() const {
  while (reads_soon_ && !transfer_.has_ended() && Submission::Clock::now() - reading_since_ < kLongestPoll)
    std::this_thread::yield();
}

void HandOver::finish_reading(std::span<const SliceRows> all) {
  transfer_.wait();
  reads_soon_ = Submission::Clock::now() - reading_since_ < kLongestPoll;
  std::span<const float> staged = staging_->mapped<float>();
  for (const SliceRows& rows : all) {
    std::ranges::copy(staged.first(rows.values.size()), rows.values.begin());
    staged = staged.subspan(rows.values.size());
  }
}

void HandOver::queue_copies(std::span<const SliceRows> all, bool to_staging) {
  Recording& recording = transfer_.begin();
  uint64_t offset = 0;
  for (const SliceRows& rows : all) {
    std::vector<CopyRegion> regions = rows_to_staging(rows.slice, 0, rows.values.size());
    for (CopyRegion& region : regions) {
      region.to += offset;
      if (!to_staging) std::swap(region.from, region.to);
    }
    const Buffer& activations = *buffers_[context_.buffer(rows.slice)];
    recording.copy(to_staging ? activations : *staging_, to_staging ? *staging_ : activations, regions);
    offset += rows.values.size_bytes();
  }
  transfer_.submit();
}

size_t HandOver::state_bytes(StatePart part) const {
  size_t total = 0;
  for (const StatePiece& piece : state_pieces(part)) total += piece.bytes;
  return total;
}

void HandOver::read_state(StatePart part, uint32_t index, std::byte* bytes) {
  reserve_staging(state_bytes(part));
  Recording& recording = transfer_.begin();
  uint64_t offset = 0;
  for (const StatePiece& piece : state_pieces(part)) {
    const CopyRegion region{.from = index * piece.bytes, .to = offset, .bytes = piece.bytes};
    recording.copy(piece.buffer, *staging_, {&region, 1});
    offset += piece.bytes;
  }
  transfer_.run();
  std::copy_n(staging_->mapped<std::byte>().begin(), offset, bytes);
}

void HandOver::write_state(StatePart part, uint32_t index, const std::byte* bytes) {
  const size_t total = state_bytes(part);
  reserve_staging(total);
  std::copy_n(bytes, total, staging_->mapped<std::byte>().begin());
  Recording& recording = transfer_.begin();
  uint64_t offset = 0;
  for (const StatePiece& piece : state_pieces(part)) {
    const CopyRegion region{.from = offset, .to = index * piece.bytes, .bytes = piece.bytes};
    recording.copy(*staging_, piece.buffer, {&region, 1});
    offset += piece.bytes;
  }
  if (part == StatePart::Page) empty_working_sets(recording);
  transfer_.run();
}

void HandOver::copy_state(StatePart part, uint32_t from, uint32_t to) {
  if (from == to) return;
  Recording& recording = transfer_.begin();
  for (const StatePiece& piece : state_pieces(part)) {
    const CopyRegion region{.from = from * piece.bytes, .to = to * piece.bytes, .bytes = piece.bytes};
    recording.copy(piece.buffer, piece.buffer, {&region, 1});
  }
  if (part == StatePart::Page) empty_working_sets(recording);
  transfer_.run();
}

void HandOver::poison() {
  Recording& recording = transfer_.begin();
  for (BufferId id = 0; id < buffers_.size(); ++id) {
    if (context_.resources.requests()[id].content != Content::Weights) recording.fill(*buffers_[id], kNanInF16AndF32);
  }
  transfer_.run();
}

std::vector<HandOver::StatePiece> HandOver::state_pieces(StatePart part) const {
  const Capacity& capacity = context_.options.capacity;
  const Content content = part == StatePart::Page ? Content::Pages : Content::Slots;
  const uint32_t count = part == StatePart::Page ? capacity.pages : capacity.slots;
  std::vector<StatePiece> pieces;
  for (BufferId id = 0; id < buffers_.size(); ++id) {
    if (context_.resources.requests()[id].content != content) continue;
    pieces.push_back({*buffers_[id], buffers_[id]->bytes() / count});
  }
  return pieces;
}

std::vector<CopyRegion> HandOver::rows_to_staging(Slice slice, uint64_t first_row, size_t values) const {
  const uint64_t stride = context_.plan.buffers[slice.buffer].stride;
  const uint64_t row_bytes = slice.width * sizeof(float);
  if (slice.width == stride) return {{.from = first_row * row_bytes, .to = 0, .bytes = values * sizeof(float)}};
  std::vector<CopyRegion> regions(values / slice.width);
  for (uint64_t row = 0; row < regions.size(); ++row) {
    regions[row] = {
        .from = ((first_row + row) * stride + slice.offset) * sizeof(float), .to = row * row_bytes, .bytes = row_bytes};
  }
  return regions;
}

// Makes room for the next piece of so many values, and returns how many it has.
size_t HandOver::stage_rows(Slice slice, size_t values) {
  const uint64_t most_rows = std::max<uint64_t>(kMostStagedRowBytes / (slice.width * sizeof(float)), 1);
  const size_t count = std::min<uint64_t>(values, most_rows * slice.width);
  reserve_staging(std::bit_ceil(count * sizeof(float)));  // so that it seldom has to grow
  return count;
}

void HandOver::reserve_staging(uint64_t bytes) {
  transfer_.wait();  // a queued copy may still use the buffer
  if (staging_ != nullptr && staging_->bytes() >= bytes) return;
  staging_.reset();
  staging_ = device_.allocate(std::max<uint64_t>(bytes, 1), Placement::Host);
}

// A working set holds copies of parts of pages, which a changed page outdates.
void HandOver::empty_working_sets(Recording& recording) const {
  for (BufferId id = 0; id < buffers_.size(); ++id) {
    if (context_.resources.requests()[id].content == Content::Tags) recording.fill(*buffers_[id], UINT32_MAX);
  }
}

}  // namespace ridge::gpu
