#pragma once

// Operands that may have 64 bits, in a pair of registers.

#include "core/vector_access.h"

namespace emulator {

using WideRow = std::array<uint64_t, kLanes>;

// An operand of 32 bits gets zeros above them.
inline WideRow read_wide(Wave& wave, const Instruction& instruction, unsigned position, unsigned half) {
  const Operand& source = instruction.sources[position];
  WideRow values;
  if (source.type != Type::B64 && source.type != Type::F64) {
    Row room;
    const Row& row = read(wave, instruction, position, half, room);
    for (unsigned lane = 0; lane < kLanes; ++lane) values[lane] = row[lane];
    return values;
  }
  if (source.kind == Operand::Kind::Vector) {
    const Row& low = wave.row(source.index, half);
    const Row& high = wave.row(source.index + 1, half);
    for (unsigned lane = 0; lane < kLanes; ++lane) values[lane] = low[lane] | uint64_t{high[lane]} << 32;
  } else {
    values.fill(wave.scalar_pair(source));
  }
  for (uint64_t& value : values)
    value = (value & ~(uint64_t{source.cleared_bits} << 32)) ^ uint64_t { source.flipped_bits } << 32;
  return values;
}

inline void write_wide(Wave& wave, const Instruction& instruction, unsigned half, const WideRow& values) {
  for (unsigned word = 0; word < instruction.result.registers; ++word) {
    Row row;
    for (unsigned lane = 0; lane < kLanes; ++lane) row[lane] = values[lane] >> 32 * word;
    copy_lanes(row, wave.exec(half), wave.row(instruction.result.index + word, half));
  }
}

}  // namespace emulator
