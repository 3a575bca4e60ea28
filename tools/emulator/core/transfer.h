#pragma once

// Moves data between lanes and memory of any kind, once the lanes' addresses are known.

#include <string>
#include <vector>

#include "core/wave.h"

namespace emulator {

// The sources of a memory instruction.
inline constexpr unsigned kAddressSource = 0;
inline constexpr unsigned kDataSource = 1;
inline constexpr unsigned kBaseSource = 2;   // a descriptor or an address in scalar registers
inline constexpr unsigned kExtraSource = 3;  // a scalar offset, or what an atomic in shared memory compares with

struct Access {
  std::byte* pointer(unsigned lane) const { return std::bit_cast<std::byte*>(addresses[lane]); }

  alignas(64) std::array<uint64_t, kLanes> addresses;  // the host's
  uint32_t lanes;                                      // the other active lanes load 0 and store nothing
};

// Transfers `bytes` for each lane, starting at register `first_word` of the data or the result.
void transfer(Wave& wave, const Instruction& instruction, unsigned half, const Access& access, unsigned bytes,
              unsigned first_word = 0);

struct BufferDescriptor {
  BufferDescriptor(const Wave& wave, const Operand& first)
      : address(wave.pair_at(first.index) & ((uint64_t{1} << 48) - 1)), bytes(wave.scalars[first.index + 2]) {}

  uint64_t address;
  int64_t bytes;
};

// A load, a store or an atomic, and the end of its name in each family of instructions.
struct TransferForm {
  std::vector<std::string> memory_names;  // after "buffer_", "global_" or "scratch_"
  std::vector<std::string> shared_names;  // after "ds_"
  Instruction::Transfer transfer;
  int half = -1;  // of the register, if only one is loaded or stored
};

const std::vector<TransferForm>& transfer_forms();

// Call this once the operands are set.
void apply_form(const TransferForm& form, Instruction& instruction);

}  // namespace emulator
