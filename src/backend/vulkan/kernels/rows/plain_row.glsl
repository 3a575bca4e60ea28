// Decodes single rows of a bank into the weights that they stand for.

#include "project/rotation.glsl"

BUFFER(vec4, input_scales);
#include "common/code_tables.glsl"

// Neighbouring lanes must take neighbouring blocks.
void read_plain_block(Bank bank, uint tile, uint row, uint block, out vec4 values[8]) {
  WITH_WEIGHTS(bank, tile, row, read_block(weights, block, values));
  if (PREROTATED) {
    apply_signs(values, SECOND_SIGNS, block % 8, false);
    hadamard(values, block % 8, 256, false);
    apply_signs(values, FIRST_SIGNS, block % 8, false);
    UNROLL(i, 8) values[i] /= 16;
  }
  if (SCALED)
    UNROLL(i, 8) values[i] /= input_scales[min(block * 8 + i, COLUMNS / 4 - 1)];
}
