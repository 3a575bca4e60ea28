#pragma once

// Makes a vector instruction of a lambda for one lane. The lambda's types are those of the operands.

#include <utility>

#include "core/opcodes.h"
#include "core/vector_access.h"

namespace emulator {

template <class T>
constexpr Type type_of() {
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 8 ? Type::F64 : Type::F32;
  return sizeof(T) == 8 ? Type::B64 : sizeof(T) == 2 ? Type::B16 : Type::B32;
}

template <class Function, class... Sources>
void run_lanes(Wave& wave, const Instruction& instruction) {
  const auto run_half = [&]<size_t... K>(unsigned half, std::index_sequence<K...>) {
    std::array<Row, sizeof...(K)> room;
    const std::array rows{&read(wave, instruction, K, half, room[K])...};
    Row result;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      result[lane] = to_bits(Function{}(from_bits<Sources>((*rows[K])[lane])...));
    write(wave, instruction, half, result);
  };
  for (unsigned half = 0; half < instruction.halves; ++half) run_half(half, std::index_sequence_for<Sources...>());
}

template <class Function, class Result, class... Sources>
LaneOp lane_op_of(Result (Function::* /*call*/)(Sources...) const) {
  return {run_lanes<Function, Sources...>, type_of<Result>(), {type_of<Sources>()...}, sizeof...(Sources)};
}

template <class Function>
LaneOp each_lane(Function /*function*/) {
  return lane_op_of(&Function::operator());
}

// The same arithmetic for operands of other types, the result's first.
inline LaneOp with_types(LaneOp op, Type result, const std::array<Type, 3>& sources) {
  op.result = result;
  op.sources = sources;
  return op;
}

// With f16 in place of every f32.
inline LaneOp in_f16(LaneOp op) {
  for (Type* type : {&op.result, op.sources.data(), &op.sources[1], &op.sources[2]}) {
    if (*type == Type::F32) *type = Type::F16;
  }
  return op;
}

inline LaneOp saturating(LaneOp op) {
  op.saturates = true;
  return op;
}

}  // namespace emulator
