#version 460
// Rotates a bank's weights, or takes the second signs off those that are PREROTATED. With MEASURE it finds each row's
// int8 scale, once; otherwise it writes the int8 operand. A workgroup takes some units of a tile; eight lanes take a
// row, a block each.

#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/operand.glsl"
#include "project/rotation.glsl"

layout(constant_id = 7) const bool PREROTATED = false;
layout(constant_id = 8) const bool MEASURE = false;

layout(binding = 1) buffer Scales { float scales[]; };
layout(binding = 2) writeonly buffer Operand { uvec4 operand[]; };
#define TABLES_BINDING 3
#include "common/code_tables.glsl"

layout(push_constant) uniform Arguments {
  Bank bank;
  uint first_tile;
};

void main() {
  load_code_tables();
  uint tile = first_tile + gl_WorkGroupID.y;
  uint row = row_of_slot(thread_index() / 8);
  uint lane = thread_index() % 8;
  // The scale also undoes the growth of products under the rotation.
  float run = PREROTATED ? 16 : rotation_run(COLUMNS);
  float peak = 1e-30;
  float factor = MEASURE ? 0 : 1 / (scales[tile * 32 + row] * run);

  for (uint unit = gl_WorkGroupID.x; unit < UNITS; unit += gl_NumWorkGroups.x) {
    uint block = unit * 8 + lane;
    vec4 values[8];
    WITH_WEIGHTS(bank, tile, row, read_block(weights, block, values));
    if (BLOCKS % 8 != 0 && block >= BLOCKS)
      UNROLL(i, 8) values[i] = vec4(0);
    if (PREROTATED) apply_signs(values, SECOND_SIGNS, lane, false);
    if (!PREROTATED) rotate(values, lane, rotation_run(COLUMNS), false);

    if (MEASURE) {
      UNROLL(i, 8) peak = max(peak, largest(abs(values[i])));
    } else if (block * 2 < padded_words(COLUMNS)) {
      UNROLL(part, 2) {
        uvec4 word;
        UNROLL(i, 4) word[i] = pack_bytes(values[part * 4 + i] * factor);
        operand[operand_word(gl_WorkGroupID.y * 32 + row, block * 2 + part, padded_words(COLUMNS))] = word;
      }
    }
  }
  if (!MEASURE) return;
  peak = cluster_max(peak, 8);
  if (lane == 0) scales[tile * 32 + row] = peak / (127 * run);
}
