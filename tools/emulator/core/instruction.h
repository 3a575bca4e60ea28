#pragma once

// An instruction as it is kept once decoded: a function to call, and operands that need no further thought.

#include <array>
#include <cstdint>
#include <memory>
#include <string>

namespace emulator {

struct Instruction;
struct Wave;
using Handler = void (*)(Wave&, const Instruction&);

// 10 is RDNA2, 11 is RDNA3 and 3.5, and 12 is RDNA4.
using Generation = unsigned;

inline constexpr unsigned kVectorRegisters = 256;
// Holds a result that must not be seen yet.
inline constexpr unsigned kSpareRegister = kVectorRegisters;

// Scalar registers with a role of their own. Those from kScc on are not the hardware's numbers.
inline constexpr unsigned kVcc = 106;
inline constexpr unsigned kTrapTemporaries = 108;
inline constexpr unsigned kM0 = 125;
inline constexpr unsigned kExec = 126;
inline constexpr unsigned kScc = 128;
inline constexpr unsigned kDiscarded = 130;
inline constexpr unsigned kScalarRegisters = kDiscarded + 16;

// How an instruction takes an operand. F16 is computed as f32; RawF16 keeps its bits; Packed is two 16-bit values.
enum class Type : uint8_t { B32, F32, B16, F16, RawF16, Packed, B64, F64 };

constexpr bool has_16_bits(Type type) { return type == Type::B16 || type == Type::F16 || type == Type::RawF16; }

struct Operand {
  enum class Kind : uint8_t { Constant, Scalar, Vector };

  Kind kind = Kind::Constant;
  Type type = Type::B32;
  bool plain = true;  // none of what follows `index` applies
  uint8_t registers = 1;
  uint16_t index = 0;

  // The field of the register that is read or written. A Packed source takes its halves from two places.
  uint8_t shift = 0;
  uint8_t width = 32;
  uint8_t high_shift = 16;
  bool extends_sign = false;
  bool clears_rest = false;  // of a result's register
  bool from_other_lanes = false;
  uint32_t cleared_bits = 0;  // abs
  uint32_t flipped_bits = 0;  // neg

  uint64_t constant = 0;
};

// Data-parallel primitives: the first source comes from other lanes of the same row of 16.
struct LanePattern {
  static constexpr int8_t kNoLane = -1;

  std::array<int8_t, 16> sources{};
  uint64_t written_lanes = UINT64_MAX;
  bool reads_inactive_lanes = false;
  bool missing_is_zero = false;  // otherwise a lane without a source is not written
};

// The queues in which a load waits for its data.
enum class Counter : uint8_t { VectorMemory, SharedMemory, ScalarMemory, None };

// A bit for each vector register, then for each scalar one.
using RegisterSet = std::array<uint64_t, 6>;

struct Instruction {
  Handler run = nullptr;                 // null for a hint, which changes nothing that we model
  std::unique_ptr<Instruction> partner;  // runs next, as part of the same instruction
  uint8_t halves = 1;
  uint8_t issue_cycles = 0;
  uint8_t matrix_cycles = 0;
  Counter counter = Counter::None;
  bool clamps = false;
  float output_scale = 1;
  int32_t immediate = 0;  // an offset, a predicate or flags, as `run` takes it

  struct Transfer {
    enum class Kind : uint8_t { Load, Store, Atomic };
    Kind kind = Kind::Load;
    uint8_t bytes = 0;
    bool has_sign = false;
    uint32_t (*update)(uint32_t old, uint32_t data, uint32_t compared) = nullptr;
  } transfer;

  RegisterSet needed{};  // must hold their data when this starts
  Operand result{.kind = Operand::Kind::Scalar, .index = kDiscarded};
  std::array<Operand, 4> sources;
  Operand mask_result{.kind = Operand::Kind::Scalar, .index = kDiscarded};
  LanePattern lanes;

  RegisterSet loaded{};
  uint32_t words = 0;
  std::string text;
};

}  // namespace emulator
