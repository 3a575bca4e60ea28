#include "core/vector_access.h"

#include <algorithm>

namespace emulator {
namespace {

// The lanes to which the pattern gives a source that they may read.
uint32_t lanes_with_source(const LanePattern& pattern, uint32_t active) {
  const uint32_t readable = pattern.reads_inactive_lanes ? kAllLanes : active;
  return lanes_where([&](unsigned lane) {
    const int8_t source = pattern.sources[lane % 16];
    return (source >= 0) & ((readable >> ((lane & 16) | (source & 15)) & 1) != 0);
  });
}

void take_from_other_lanes(const LanePattern& pattern, uint32_t active, const Row& from, Row& to) {
  Row taken;
  for (unsigned lane = 0; lane < kLanes; ++lane) taken[lane] = from[(lane & 16) | (pattern.sources[lane % 16] & 15)];
  to.fill(0);
  copy_lanes(taken, lanes_with_source(pattern, active), to);
}

// Moves a field to the low bits.
void extract(const Operand& source, const Row& from, Row& to) {
  const unsigned width = std::min(source.width + 0, 32 - source.shift);
  const unsigned above = 32 - width - source.shift;
  const uint32_t kept = (source.extends_sign ? UINT32_MAX : UINT32_MAX >> (32 - width)) & ~source.cleared_bits;
  const uint32_t flipped = source.flipped_bits;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    to[lane] = (static_cast<int32_t>(from[lane] << above) >> (32 - width) & kept) ^ flipped;
}

void choose_halves(const Operand& source, const Row& from, Row& to) {
  const unsigned low = source.shift;
  const unsigned high = source.high_shift;
  const uint32_t kept = ~source.cleared_bits;
  const uint32_t flipped = source.flipped_bits;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    to[lane] = (((from[lane] >> low & 0xFFFF) | from[lane] >> high << 16) & kept) ^ flipped;
}

void finish_floats(const Wave& wave, const Instruction& instruction, Row& result) {
  if (const float scale = instruction.output_scale; scale != 1) {
    for (uint32_t& bits : result) bits = to_bits(from_bits<float>(bits) * scale);
  }
  // NaN becomes 0.
  if (instruction.clamps) {
    for (uint32_t& bits : result)
      bits = to_bits(from_bits<float>(bits) > 0 ? std::min(from_bits<float>(bits), 1.F) : 0);
  }
  if (instruction.result.type != Type::F16) return;
  if (wave.rounds_halves_to_zero()) {
    narrow_to_halves<_MM_FROUND_TO_ZERO>(result);
  } else {
    narrow_to_halves<_MM_FROUND_TO_NEAREST_INT>(result);
  }
}

// Moves the low bits to the result's field, among what the register keeps.
void insert(const Operand& field, const Row& old, Row& result) {
  const unsigned shift = field.shift;
  const unsigned unused = 32 - field.width;
  const uint32_t mask = UINT32_MAX >> unused << shift;
  const uint32_t taken = field.extends_sign ? UINT32_MAX : mask;
  const uint32_t kept = field.clears_rest ? 0 : ~mask;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const auto extended = static_cast<uint32_t>(static_cast<int32_t>(result[lane] << unused) >> unused);
    result[lane] = (extended << shift & taken) | (old[lane] & kept);
  }
}

}  // namespace

const Row& read_modified(Wave& wave, const Instruction& instruction, const Operand& source, unsigned half, Row& room) {
  Row values;
  if (source.kind == Operand::Kind::Vector) {
    values = wave.row(source.index, half);
  } else {
    values.fill(wave.scalar(source));
  }
  if (source.from_other_lanes) take_from_other_lanes(instruction.lanes, wave.exec(half), values, values);
  if (source.type == Type::Packed) {
    choose_halves(source, values, room);
  } else {
    extract(source, values, room);
  }
  if (source.type == Type::F16) widen_halves(room, room);
  return room;
}

uint32_t written_lanes(const Wave& wave, const Instruction& instruction, unsigned half) {
  const uint32_t active = wave.exec(half);
  if (!instruction.sources[0].from_other_lanes) return active;
  const LanePattern& pattern = instruction.lanes;
  const uint32_t chosen = active & pattern.written_lanes >> kLanes * half;
  return pattern.missing_is_zero ? chosen : chosen & lanes_with_source(pattern, active);
}

void write_modified(Wave& wave, const Instruction& instruction, unsigned half, Row& result) {
  const Operand& target = instruction.result;
  if (target.type == Type::F32 || target.type == Type::F16) finish_floats(wave, instruction, result);
  if (target.kind == Operand::Kind::Scalar) {
    wave.scalars[target.index] = result[0];
    return;
  }
  Row& row = wave.row(target.index, half);
  if (target.width < 32) insert(target, row, result);
  copy_lanes(result, written_lanes(wave, instruction, half), row);
}

}  // namespace emulator
