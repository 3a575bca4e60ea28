#pragma once

// The state of one wave, and plain access to its registers.

#include <vector>

#include "core/checks/pending_loads.h"
#include "core/instruction.h"
#include "core/lanes.h"

namespace emulator {

class RecentWrites;
class SharedMemory;
class StoreJournal;
struct Counts;

struct Wave {
  enum class State : uint8_t { Running, AtBarrier, Ended };

  Row& row(unsigned index, unsigned half) { return vectors[index < first_shared_register ? half : 0][index]; }
  uint32_t& lane(unsigned index, unsigned number) { return row(index, number / kLanes)[number % kLanes]; }
  unsigned size() const { return halves * kLanes; }

  uint32_t exec(unsigned half) const { return scalars[kExec + half]; }
  uint64_t exec() const { return mask_at(kExec); }
  uint64_t mask_at(unsigned index) const { return halves == 2 ? pair_at(index) : scalars[index]; }
  uint64_t pair_at(unsigned index) const { return scalars[index] | uint64_t{scalars[index + 1]} << 32; }

  uint32_t scalar(const Operand& operand) const {
    return operand.kind == Operand::Kind::Constant ? operand.constant : scalars[operand.index];
  }
  uint64_t scalar_pair(const Operand& operand) const {
    return operand.kind == Operand::Kind::Constant ? operand.constant : pair_at(operand.index);
  }

  void set_pair(unsigned index, uint64_t value) {
    scalars[index] = value;
    scalars[index + 1] = value >> 32;
  }
  void set_mask(unsigned index, uint64_t mask) {
    scalars[index] = mask;
    if (halves == 2) scalars[index + 1] = mask >> 32;
  }

  // The MODE register has two bits each for the rounding of f32, that of f16, and the denormals of either.
  bool rounds_halves_to_zero() const { return (float_mode >> 2 & 3) == 3; }
  // Makes the host's arithmetic round and flush as MODE says for f32.
  void apply_float_mode() const {
    constexpr std::array<unsigned, 4> kRounding{_MM_ROUND_NEAREST, _MM_ROUND_UP, _MM_ROUND_DOWN, _MM_ROUND_TOWARD_ZERO};
    const unsigned inputs = (float_mode & 0x10) != 0 ? 0 : _MM_DENORMALS_ZERO_ON;
    const unsigned outputs = (float_mode & 0x20) != 0 ? 0 : _MM_FLUSH_ZERO_ON;
    _mm_setcsr(_MM_MASK_MASK | kRounding[float_mode & 3] | inputs | outputs);
  }

  std::array<std::array<Row, kVectorRegisters + 1>, 2> vectors;
  std::array<uint32_t, kScalarRegisters> scalars;
  unsigned halves = 1;
  // On RDNA2, the halves of a wave can share some registers above those that each has.
  unsigned first_shared_register = UINT32_MAX;
  uint32_t float_mode = 0;
  State state = State::Running;

  uint64_t code = 0;
  uint32_t next = 0;  // the program counter, in words from `code`
  const Instruction* current = nullptr;

  PendingLoads pending;
  std::vector<uint8_t> scratch;
  SharedMemory* shared = nullptr;
  RecentWrites* recent_writes = nullptr;  // null where hazards are not checked
  StoreJournal* journal = nullptr;
  Counts* traffic = nullptr;  // null where memory traffic is not counted
};

}  // namespace emulator
