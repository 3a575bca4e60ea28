#pragma once

// A workgroup's shared memory, which finds reads of unwritten bytes and races between waves.
//
// Waves take turns, each running alone up to its next barrier. Every byte has flags for what the present wave has done
// to it, and for what the others have since the last barrier.

#include <cstddef>

#include "core/instruction.h"
#include "core/lanes.h"

namespace emulator {

class SharedMemory {
 public:
  static constexpr uint32_t kMostBytes = 65536;

  // Unwritten bytes read as `filler`.
  void start_workgroup(uint32_t bytes, bool checked, std::byte filler);
  void end_turn();
  void pass_barrier();

  std::byte* data() { return data_.data(); }
  uint32_t size() const { return size_; }
  bool is_checked() const { return checked_; }

  // The first instruction that has read an unwritten byte.
  const Instruction* unwritten_reader = nullptr;

  // Loads and atomics say whether they read one. These take only lanes that lie within the memory. A store is noted
  // before it happens, a register at a time.
  bool note_load(const Row& offsets, uint32_t lanes, unsigned bytes);
  void note_store(const Row& offsets, uint32_t lanes, unsigned start, unsigned bytes, const Row& data, unsigned shift);
  bool note_atomic(uint32_t offset);

 private:
  template <class Word>
  bool note_loaded_words(const Row& offsets, uint32_t lanes, unsigned start);
  template <class Word>
  void note_stored_words(const Row& offsets, uint32_t lanes, unsigned start, const Row& data, unsigned shift);

  alignas(64) std::array<std::byte, kMostBytes> data_;
  alignas(64) std::array<uint8_t, kMostBytes> flags_;
  // Apart from the flags, so that lanes that load the same byte need not wait for one another on the host.
  alignas(64) std::array<uint8_t, kMostBytes> loaded_;
  uint32_t size_ = 0;
  bool checked_ = false;
  bool used_in_turn_ = false;
};

}  // namespace emulator
