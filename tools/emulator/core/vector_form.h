#pragma once

// Decodes what all vector instructions have in common: operands, their modifiers, and the lanes that they come from.

#include "core/opcodes.h"

namespace emulator {

// Takes the result from the first operand. If the sources are one too few, the result is the last, as in v_fmac.
void build_lane_op(const LaneOp& op, const Assembly& assembly, Instruction& instruction);

// Sets all but the result. The first source is the operand at `first_position`.
void build_vector_sources(const LaneOp& op, size_t first_position, const Assembly& assembly, Instruction& instruction);

// Call this after changing an operand's field or signs.
void note_modifiers(Instruction& instruction);

// Joins two instructions into one, in which both read before either writes.
void run_together(Instruction& first, Instruction second);

}  // namespace emulator
