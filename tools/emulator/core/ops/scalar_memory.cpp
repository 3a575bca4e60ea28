// Loads into scalar registers, from an address or through a buffer's descriptor.

#include <cstring>
#include <utility>

#include "core/address_space.h"
#include "core/arithmetic.h"
#include "core/checks/recent_writes.h"
#include "core/opcodes.h"
#include "core/transfer.h"

namespace emulator {
namespace {

template <bool FromBuffer>
void load(Wave& wave, const Instruction& instruction) {
  const BufferDescriptor buffer(wave, instruction.sources[0]);
  const int64_t offset = int64_t{wave.scalar(instruction.sources[1])} + instruction.immediate;
  const unsigned bytes = instruction.transfer.bytes;
  const unsigned unit = std::min(bytes, 4U);
  const uint64_t address = (buffer.address + offset) & ~uint64_t{unit - 1};
  // What lies beyond a buffer reads as 0.
  const int64_t inside =
      FromBuffer ? std::clamp<int64_t>((buffer.bytes - offset + unit - 1) / unit * unit, 0, bytes) : bytes;
  if (inside > 0 && wave.recent_writes != nullptr && wave.recent_writes->has_earlier_dispatch())
    wave.recent_writes->check_load(reinterpret_cast<uint64_t>(at_address(address)), inside);
  uint32_t* result = &wave.scalars[instruction.result.index];
  std::fill_n(result, instruction.result.registers, 0);
  std::memcpy(result, at_address(address), inside);
  if (instruction.transfer.has_sign) *result = extract_bits<int32_t>(*result, 0, 8 * bytes);
}

void define_size(Opcodes& opcodes, Names suffixes, unsigned bytes, bool has_sign = false) {
  for (const std::string& suffix : suffixes) {
    opcodes.define(
        {"s_load_" + suffix, "s_buffer_load_" + suffix}, [=](const Assembly& assembly, Instruction& instruction) {
          instruction.run = assembly.name().starts_with("s_buffer") ? load<true> : load<false>;
          instruction.counter = Counter::ScalarMemory;
          instruction.transfer.bytes = bytes;
          instruction.result = assembly.result(0);
          instruction.transfer.has_sign = has_sign;
          instruction.sources = {assembly.source(1), assembly.source(2)};
          // A constant offset may be negative, unlike one in a register.
          instruction.immediate =
              assembly.number("offset") + static_cast<int32_t>(std::exchange(instruction.sources[1].constant, 0));
        });
  }
}

}  // namespace

void define_scalar_memory(Opcodes& opcodes) {
  define_size(opcodes, {"u8"}, 1);
  define_size(opcodes, {"i8"}, 1, true);
  define_size(opcodes, {"u16"}, 2);
  define_size(opcodes, {"i16"}, 2, true);
  define_size(opcodes, {"b32", "dword"}, 4);
  for (const unsigned words : {2, 3, 4, 8, 16})
    define_size(opcodes, {"b" + std::to_string(32 * words), "dwordx" + std::to_string(words)}, 4 * words);
}

}  // namespace emulator
