#pragma once

// Moves a program's rows and state to and from the host, and within the device.

#include <memory>
#include <span>
#include <vector>

#include "backend/gpu/kernels/kernel.h"
#include "backend/gpu/runtime/transfer.h"

namespace ridge::gpu {

// The functions are Program's. All go through one staging buffer and one recording, which are kept.
class HandOver {
 public:
  HandOver(Executor& executor, const Context& context, const Buffers& buffers)
      : device_(executor.device()), context_(context), buffers_(buffers), transfer_(executor) {}

  void read_rows(Slice slice, uint32_t first_row, std::span<float> values);
  void write_rows(Slice slice, uint32_t first_row, std::span<const float> values);

  // For rows that fit the staging buffer at once. The copies queue up behind the device's work, and only
  // `finish_reading` waits for them.
  static bool can_queue(std::span<const SliceRows> all);
  void queue_writing(std::span<const SliceRows> all);
  void queue_reading(std::span<const SliceRows> all);
  void poll_reading() const;  // returns once they have ended, or when sleeping would cost as little
  void finish_reading(std::span<const SliceRows> all);

  size_t state_bytes(StatePart part) const;
  void read_state(StatePart part, uint32_t index, std::byte* bytes);
  void write_state(StatePart part, uint32_t index, const std::byte* bytes);
  void copy_state(StatePart part, uint32_t from, uint32_t to);

  void poison();

 private:
  // One buffer's share of each page or slot.
  struct StatePiece {
    const Buffer& buffer;
    uint64_t bytes;
  };

  std::vector<StatePiece> state_pieces(StatePart part) const;
  std::vector<CopyRegion> rows_to_staging(Slice slice, uint64_t first_row, size_t values) const;
  void queue_copies(std::span<const SliceRows> all, bool to_staging);
  size_t stage_rows(Slice slice, size_t values);
  void reserve_staging(uint64_t bytes);
  void empty_working_sets(Recording& recording) const;

  Device& device_;
  const Context& context_;
  const Buffers& buffers_;
  std::unique_ptr<Buffer> staging_;  // made on first use, and never smaller after that
  Transfer transfer_;
  Submission::Clock::time_point reading_since_;
  bool reads_soon_ = false;  // the last time
};

}  // namespace ridge::gpu
