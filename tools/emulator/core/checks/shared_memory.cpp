#include "core/checks/shared_memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/faults.h"

namespace emulator {
namespace {

// At the end of a turn, each flag of the present wave moves down a bit, to become that of the others.
constexpr uint8_t kUnwritten = 1;
constexpr uint8_t kOthersStored = 2;
constexpr uint8_t kStored = 4;
constexpr uint8_t kOthersUpdated = 8;
constexpr uint8_t kUpdated = 16;
constexpr uint8_t kOthersLoaded = 32;

template <class Word>
constexpr Word in_each_byte(uint8_t flags) {
  return static_cast<Word>(UINT64_MAX / 0xFF * flags);
}

[[gnu::noinline]] void report_race(std::string_view deed, uint32_t offset) {
  report(Hazard::Race, "two waves use shared memory at " + hex(offset) +
                           " with no barrier between them, and this one " + std::string(deed));
}

}  // namespace

void SharedMemory::start_workgroup(uint32_t bytes, bool checked, std::byte filler) {
  size_ = bytes;
  checked_ = checked;
  unwritten_reader = nullptr;
  std::fill_n(data_.begin(), size_, filler);
  std::fill_n(flags_.begin(), size_, kUnwritten);
  std::fill_n(loaded_.begin(), size_, 0);
}

void SharedMemory::end_turn() {
  if (!std::exchange(used_in_turn_, false)) return;
  for (size_t i = 0, end = size_; i < end; ++i) {
    const uint8_t own = flags_[i] & (kStored | kUpdated);
    flags_[i] = (flags_[i] ^ own) | own >> 1 | loaded_[i];
    loaded_[i] = 0;
  }
}

void SharedMemory::pass_barrier() {
  for (size_t i = 0, end = size_; i < end; ++i) flags_[i] &= kUnwritten;
}

template <class Word>
bool SharedMemory::note_loaded_words(const Row& offsets, uint32_t lanes, unsigned start) {
  Word seen = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    const size_t offset = offsets[lane] + start;
    Word flags = 0;
    std::memcpy(&flags, &flags_[offset], sizeof flags);
    if ((flags & in_each_byte<Word>(kOthersStored | kOthersUpdated)) != 0) [[unlikely]]
      report_race("reads what the other writes", offset);
    seen |= flags;
    std::memset(&loaded_[offset], kOthersLoaded, sizeof flags);
  });
  return (seen & in_each_byte<Word>(kUnwritten)) != 0;
}

bool SharedMemory::note_load(const Row& offsets, uint32_t lanes, unsigned bytes) {
  used_in_turn_ = true;
  if (bytes == 1) return note_loaded_words<uint8_t>(offsets, lanes, 0);
  if (bytes == 2) return note_loaded_words<uint16_t>(offsets, lanes, 0);
  bool unwritten = bytes % 8 == 4 && note_loaded_words<uint32_t>(offsets, lanes, bytes - 4);
  for (unsigned start = 0; start + 8 <= bytes; start += 8)
    unwritten |= note_loaded_words<uint64_t>(offsets, lanes, start);
  return unwritten;
}

template <class Word>
void SharedMemory::note_stored_words(const Row& offsets, uint32_t lanes, unsigned start, const Row& data,
                                     unsigned shift) {
  for_each_lane(lanes, [&](unsigned lane) {
    const uint32_t offset = offsets[lane] + start;
    const auto value = static_cast<Word>(data[lane] >> shift);
    Word flags = 0;
    std::memcpy(&flags, &flags_[offset], sizeof flags);
    // A store that changes nothing is harmless in any order.
    if ((flags & in_each_byte<Word>(kOthersStored | kOthersUpdated | kOthersLoaded)) != 0 &&
        std::memcmp(&data_[offset], &value, sizeof value) != 0)
      report_race("changes what the other uses", offset);
    flags = (flags & ~in_each_byte<Word>(kUnwritten | kOthersStored)) | in_each_byte<Word>(kStored);
    std::memcpy(&flags_[offset], &flags, sizeof flags);
  });
}

void SharedMemory::note_store(const Row& offsets, uint32_t lanes, unsigned start, unsigned bytes, const Row& data,
                              unsigned shift) {
  used_in_turn_ = true;
  if (bytes == 1) note_stored_words<uint8_t>(offsets, lanes, start, data, shift);
  if (bytes == 2) note_stored_words<uint16_t>(offsets, lanes, start, data, shift);
  if (bytes == 4) note_stored_words<uint32_t>(offsets, lanes, start, data, shift);
}

bool SharedMemory::note_atomic(uint32_t offset) {
  used_in_turn_ = true;
  for (uint32_t i = offset; i < offset + 4; ++i) {
    if ((flags_[i] & (kOthersStored | kOthersLoaded)) != 0) report_race("updates what the other uses", offset);
    flags_[i] |= kUpdated;
  }
  return (flags_[offset] & kUnwritten) != 0;
}

}  // namespace emulator
