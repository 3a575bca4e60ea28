#pragma once

// Reads a vector instruction's sources and writes its result, half a wave at a time.

#include "core/wave.h"

namespace emulator {

const Row& read_modified(Wave& wave, const Instruction& instruction, const Operand& source, unsigned half, Row& room);
void write_modified(Wave& wave, const Instruction& instruction, unsigned half, Row& result);

// The active lanes, less those that the instruction's pattern leaves out.
uint32_t written_lanes(const Wave& wave, const Instruction& instruction, unsigned half);

// Returns the register itself, or `room` filled with the operand's values.
inline const Row& read(Wave& wave, const Instruction& instruction, unsigned position, unsigned half, Row& room) {
  const Operand& source = instruction.sources[position];
  if (!source.plain) return read_modified(wave, instruction, source, half, room);
  if (source.kind == Operand::Kind::Vector) return wave.row(source.index, half);
  room.fill(wave.scalar(source));
  return room;
}

// May change `result`.
inline void write(Wave& wave, const Instruction& instruction, unsigned half, Row& result) {
  if (instruction.result.plain && wave.exec(half) == kAllLanes) {
    wave.row(instruction.result.index, half) = result;
  } else {
    write_modified(wave, instruction, half, result);
  }
}

}  // namespace emulator
