// Moves from or to the register that lies M0 above an operand. That is how a compiler indexes an array in registers.

#include "core/faults.h"
#include "core/opcodes.h"
#include "core/vector_access.h"

namespace emulator {
namespace {

template <bool ToRelative>
void move_vector(Wave& wave, const Instruction& instruction) {
  const uint64_t index = uint64_t{(ToRelative ? instruction.result : instruction.sources[0]).index} + wave.scalars[kM0];
  if (index >= kVectorRegisters) stop("an array in registers is indexed beyond them");
  for (unsigned half = 0; half < wave.halves; ++half) {
    Row room;
    const Row values = ToRelative ? read(wave, instruction, 0, half, room) : wave.row(index, half);
    copy_lanes(values, wave.exec(half), wave.row(ToRelative ? index : instruction.result.index, half));
  }
}

template <bool ToRelative>
void move_scalar(Wave& wave, const Instruction& instruction) {
  const uint64_t index = uint64_t{(ToRelative ? instruction.result : instruction.sources[0]).index} + wave.scalars[kM0];
  if (index >= kVcc) stop("an array in registers is indexed beyond them");
  wave.scalars[ToRelative ? index : instruction.result.index] =
      ToRelative ? wave.scalar(instruction.sources[0]) : wave.scalars[index];
}

Opcodes::Builder move_by(Handler run) {
  return [run](const Assembly& assembly, Instruction& instruction) {
    instruction.run = run;
    instruction.result = assembly.result(0);
    instruction.sources[0] = assembly.source(1);
    instruction.issue_cycles = assembly.name().starts_with("v_") ? assembly.halves() : 0;
  };
}

}  // namespace

void define_relative_moves(Opcodes& opcodes) {
  opcodes.define({"v_movrels_b32"}, move_by(move_vector<false>));
  opcodes.define({"v_movreld_b32"}, move_by(move_vector<true>));
  opcodes.define({"s_movrels_b32"}, move_by(move_scalar<false>));
  opcodes.define({"s_movreld_b32"}, move_by(move_scalar<true>));
}

}  // namespace emulator
