#version 460
// Rounds tokens to f16 for direct.comp. A subgroup takes one unit of one token, and waits for no other.

#include "params/RoundUnits.glsl"
#include "common/prelude.glsl"

const uint UNITS = (COLUMNS + 255) / 256;

BUFFER(vec4, sources);
BUFFER(vec4, norm_weights);
BUFFER(uvec4, rounded_words);
BUFFER(vec2, terms);

uint source_start(uint token) { return row_start(source, token); }

#include "project/rounded_words.glsl"
#include "project/unit_inputs.glsl"

void main() {
  uint token = gl_WorkGroupID.y;
  uint unit = gl_WorkGroupID.x * SUBGROUPS + gl_SubgroupID;
  uint lane = gl_SubgroupInvocationID;
  if (unit >= UNITS) return;
  vec4 x[2];
  float squares = load_inputs(token, unit, lane, x);
  if (NORM) squares = subgroupAdd(squares);
  if (PREROTATED) finish_rotation(token, unit, lane, x);

  // The scale is a power of two that brings the largest input between 2,048 and 4,096.
  uint exponent = max(subgroupMax(floatBitsToUint(largest(max(abs(x[0]), abs(x[1]))))) >> 23, 12);
  float factor = uintBitsToFloat((265 - exponent) << 23);
  rounded_words[rounded_word(UNITS, BLOCKS_TOGETHER, token, unit * 8 + lane / 4, lane % 4)] =
      uvec4(pack_halves(x[0].xzyw * factor), pack_halves(x[1].xzyw * factor));
  if (lane == 0) terms[token * UNITS + unit] = vec2(uintBitsToFloat((exponent - 11) << 23), squares);
}
