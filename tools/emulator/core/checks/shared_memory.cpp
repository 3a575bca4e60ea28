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

void report_race(std::string_view deed, uint32_t offset) {
  report(Hazard::Race, "two waves use shared memory at " + hex(offset) +
                           " with no barrier between them, and this one " + std::string(deed));
}

void report_unwritten(uint32_t offset) {
  report(Hazard::Unwritten, "shared memory at " + hex(offset) + " is read before anything has written it");
}

}  // namespace

void SharedMemory::start_workgroup(uint32_t bytes, bool checked) {
  size_ = bytes;
  checked_ = checked;
  // Where such reads are tolerated, they get NaN.
  std::fill_n(data_.begin(), size_, std::byte{0xFF});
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
void SharedMemory::note_loaded_words(const Row& offsets, uint32_t lanes, unsigned start) {
  constexpr Word kRaces = in_each_byte<Word>(kOthersStored | kOthersUpdated);
  constexpr Word kNeverWritten = in_each_byte<Word>(kUnwritten);
  const auto flags_at = [&](uint32_t offset) {
    Word flags = 0;
    std::memcpy(&flags, &flags_[offset + start], sizeof flags);
    return flags;
  };
  Word seen = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    seen |= flags_at(offsets[lane]);
    std::memset(&loaded_[offsets[lane] + start], kOthersLoaded, sizeof(Word));
  });
  if ((seen & (kRaces | kNeverWritten)) == 0) return;
  const auto first_with = [&](Word flags) {
    const uint32_t found =
        lanes_where([&](unsigned lane) { return (lanes >> lane & 1) != 0 && (flags_at(offsets[lane]) & flags) != 0; });
    return offsets[std::countr_zero(found)] + start;
  };
  if ((seen & kRaces) != 0) report_race("reads what the other writes", first_with(kRaces));
  if ((seen & kNeverWritten) != 0) report_unwritten(first_with(kNeverWritten));
}

void SharedMemory::note_load(const Row& offsets, uint32_t lanes, unsigned bytes) {
  used_in_turn_ = true;
  if (bytes == 1) note_loaded_words<uint8_t>(offsets, lanes, 0);
  if (bytes == 2) note_loaded_words<uint16_t>(offsets, lanes, 0);
  if (bytes % 8 == 4) note_loaded_words<uint32_t>(offsets, lanes, bytes - 4);
  for (unsigned start = 0; start + 8 <= bytes; start += 8) note_loaded_words<uint64_t>(offsets, lanes, start);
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

void SharedMemory::note_atomic(uint32_t offset) {
  used_in_turn_ = true;
  for (uint32_t i = offset; i < offset + 4; ++i) {
    if ((flags_[i] & (kOthersStored | kOthersLoaded)) != 0) report_race("updates what the other uses", offset);
    if ((flags_[i] & kUnwritten) != 0) report_unwritten(offset);
    flags_[i] |= kUpdated;
  }
}

}  // namespace emulator
